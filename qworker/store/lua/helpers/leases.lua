-- A lease is a promise to stay in touch. Running jobs and locks belong to one, and are taken
-- back when it runs out.

function extend_lease(lease, term)
  call('HSET', '@lease:' .. lease, 'term', term, 'ends', now + term, 'away', witness(), 'noticed', '0')
  call('ZADD', '@leases', now + term, lease)
end

-- Never recreates a lease: its jobs and locks may have gone to someone else.
function renew_lease(lease)
  local term = call('HGET', '@lease:' .. lease, 'term')
  if term then extend_lease(lease, tonumber(term)) end
  return term
end

-- Whether its holder has stopped renewing it.
function is_silent(lease)
  return (call('HGET', '@lease:' .. lease, 'ends') or 0) + 0 <= now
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
  if term == 0 then return renew_lease(lease) end
  extend_lease(lease, term)
  return true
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

-- Takes a job from a dead runner. One that it never began gets its try back. Any other goes to a
-- live runner, which has the code to decide what comes next.
function cut_short(job, ending)
  local lease, due = job.lease, job.since
  local blame = not ending.begun and {} or ending.begun[job.id]
  if not blame then return_to_quota(job) end
  vacate(job)
  if not (blame or job.crash) then
    refund(job)
    if job.cancelled then return abort(job, 'cancelled') end
    if rejoin_line(job) then return end
  elseif not job.crash then
    local tries = tonumber(call('HGET', '@lease:' .. lease, 'tries') or nil)
    job.crash = { error = ending.error, overdue = blame.is_overdue, at = ending.at or now, tries = tries }
    job.crash.waited = job.started - (due or dispatched_at(record_of(job.id)) or job.started)
    job.is_suspect = job.is_suspect or blame.is_suspect
    if blame.output then keep_output(job, blame.output) end
  end
  put_first(job)
end

-- A lease names its latest jobs itself, as `claimed`. Those that outlast a later one move to `held`.
function jobs_of(lease)
  local ids, held = {}, call('HGETALL', '@held:' .. lease)
  for i = 1, #held, 2 do
    if held[i + 1] == 'job' then ids[#ids + 1] = held[i] end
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

-- What is left of `claimed` once these jobs are settled. Short jobs mostly end in their order,
-- which costs no write.
function still_claimed(lease, claimed, settled)
  if not settled[1] then return claimed end
  local first = joined(settled)
  if first == claimed then return '' end
  if string.sub(claimed, 1, #first + 1) == first .. ' ' then return string.sub(claimed, #first + 2) end
  if call('HDEL', '@held:' .. lease, unpack(settled)) == #settled then return claimed end
  update_held(lease, claimed, settled)
  return ''
end

-- Whether Redis knows of fewer of a runner's exchanges than it has answered.
function is_behind(lease, answered)
  return tonumber(call('HGET', '@lease:' .. lease, 'number') or 0) < (answered or 0)
end

-- `ending` is a Closing (operations/leases.py). Without `begun`, every job is taken to have begun.
-- Returns the number of jobs taken from the lease, and whether the budget left some.
function close_lease(lease, ending)
  local key, jobs = '@lease:' .. lease, 0
  local ids = jobs_of(lease)
  -- From the last, since each goes to the front.
  for i = #ids, 1, -1 do
    local job = owned_job(ids[i], lease)
    if job and budget <= 0 then
      -- Without these it can neither be renewed nor used, and `reclaim` goes on with it.
      call('HDEL', key, 'term', 'ends')
      call('HSET', key, 'ending', cmsgpack.pack(ending))
      call('ZADD', '@leases', '0', lease)
      return jobs, true
    elseif job then
      cut_short(job, ending)
      jobs, budget = jobs + 1, budget - COST_OF_JOB
    end
  end
  drop_holdings(lease)
  call('DEL', key, '@signal:' .. lease)
  budget = budget - call('ZREM', '@leases', lease) * COST_OF_LOOK
  return jobs, false
end

-- The one way to close another's lease: once it has run out, and outages.lua no longer excuses it.
-- Returns the number of jobs taken from it.
function reclaim(lease)
  local fields = call('HMGET', '@lease:' .. lease, 'term', 'ends', 'away', 'ending')
  local term, ends, away, ending = tonumber(fields[1] or 0), tonumber(fields[2] or 0), fields[3], fields[4]
  if ends >= now or is_excused(lease, term, ends, away) then return 0 end
  local reason = 'its worker died or lost Redis (silent for ' .. term / 1000 .. ' s)'
  return (close_lease(lease, ending and cmsgpack.unpack(ending) or { error = reason, at = ends - term }))
end
