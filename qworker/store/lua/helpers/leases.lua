-- A lease is a promise to stay in touch. Running jobs and locks belong to one, and are taken
-- back when it runs out.

local uptime = nil

function extend_lease(lease, term)
  call('HSET', '@lease:' .. lease, 'term', term, 'ends', now + term)
  call('ZADD', '@leases', now + term, lease)
end

-- Never recreates a lease: its jobs and locks may have gone to someone else.
function renew_lease(lease)
  local term = call('HGET', '@lease:' .. lease, 'term')
  if term then extend_lease(lease, tonumber(term)) end
  return term
end

-- Lets `owner` hold locks and workflows. With a term, it is a new lease of its own.
function enrol(owner, lease, term)
  if owner ~= lease then
    local job = owned_job(owner, lease)
    if job and not job.has_holdings then
      job.has_holdings = true
      save(job)
    end
    return job
  end
  if term > 0 then extend_lease(lease, term) end
  return renew_lease(lease)
end

function drop_holdings(owner)
  for id, kind in pairs(to_table(call('HGETALL', '@held:' .. owner))) do
    if kind == 'flow' then
      abandon_flow(id, 'its producer stopped before it had dispatched every job')
    elseif kind ~= 'job' then
      unlock(owner, id)
    end
  end
  call('DEL', '@held:' .. owner)
end

-- Hands a dead runner's job to a live one, which has the code to decide what comes next.
function cut_short(job, ending)
  vacate(job)
  if ending.clean and not job.crash then
    job.attempts = job.attempts - 1
    if job.cancelled then return abort(job, 'cancelled') end
  elseif not job.crash then
    local overdue = ending.overdue and ending.overdue[job.id]
    job.crash = { error = ending.error, overdue = overdue, at = ending.at or now }
  end
  enqueue(job, true)
end

-- A lease names the jobs of its latest claim itself. Those that outlast the next one move to `held`.
function jobs_of(lease)
  local ids = {}
  for id, kind in pairs(to_table(call('HGETALL', '@held:' .. lease))) do
    if kind == 'job' then ids[#ids + 1] = id end
  end
  for id in string.gmatch(call('HGET', '@lease:' .. lease, 'claimed') or '', '%S+') do ids[#ids + 1] = id end
  return ids
end

function update_held(lease, claimed, settled)
  local fields = {}
  for id in string.gmatch(claimed, '%S+') do fields[#fields + 1], fields[#fields + 2] = id, 'job' end
  if fields[1] then call('HSET', '@held:' .. lease, unpack(fields)) end
  if settled[1] then call('HDEL', '@held:' .. lease, unpack(settled)) end
end

-- A runner whose worker is older than the restart flag may claim no more.
function check_age(lease, flag)
  local born = call('HGET', '@lease:' .. lease, 'born')
  if born and tonumber(born) < flag then call('HSET', '@lease:' .. lease, 'outdated', '1') end
end

-- `ending.clean` says that the runner never started what it still holds.
function close_lease(lease, ending)
  local jobs = 0
  for _, id in ipairs(jobs_of(lease)) do
    local job = owned_job(id, lease)
    if job then
      cut_short(job, ending)
      jobs = jobs + 1
    end
  end
  drop_holdings(lease)
  call('DEL', '@lease:' .. lease, '@signal:' .. lease)
  call('ZREM', '@leases', lease)
  budget = budget - COST_OF_LOOK - jobs * COST_OF_JOB
  return jobs
end

-- For how long Redis has been up, or nothing where scripts may not call INFO.
function known_uptime()
  if uptime == nil then
    local info = redis.pcall('INFO', 'server')
    local seconds = type(info) == 'string' and string.match(info, 'uptime_in_seconds:(%d+)')
    -- Less a second, because INFO subtracts two times that are each rounded down.
    uptime = seconds and (seconds - 1) * 1000 or false
  end
  return uptime
end

-- For how long a lease that has run out has been known to have done so.
function time_since_noticed(lease, ends)
  local noticed = tonumber(call('HGET', '@lease:' .. lease, 'noticed') or 0)
  if noticed > ends then return now - noticed end
  call('HSET', '@lease:' .. lease, 'noticed', now_text)
  return 0
end

-- Closes a lease that has run out. After a restart of Redis its holder first gets a full term
-- to come back; where a restart cannot be seen, every holder does.
-- Returns the number of jobs taken from it.
function reclaim(lease)
  local fields = call('HMGET', '@lease:' .. lease, 'term', 'ends')
  local term, ends = tonumber(fields[1] or 0), tonumber(fields[2] or 0)
  if ends >= now then return 0 end
  if term > 0 and (known_uptime() or time_since_noticed(lease, ends)) < term then return 0 end
  local reason = 'its worker died or lost Redis (silent for ' .. term / 1000 .. ' s)'
  return close_lease(lease, { error = reason, at = ends - term })
end
