-- A queue's ready and delayed jobs, and the markers that wake the runners which wait for it.

-- Notes that a queue has work, now or at `moment`, and wakes an idle runner to learn of it.
function wake(queue, moment)
  call('ZADD', '@active', 'LT', moment and moment * 1000 or now_text .. '000', queue)
  call('ZADD', '@wake:' .. queue, '0', '')
  call('ZADD', '@wake:*', '0', '')
end

-- A queue that got its ready jobs before the clock went back would seem to have none until then.
function wake_postdated()
  for _, queue in ipairs(call('ZRANGE', '@active', '+inf', now_text .. '999', 'BYSCORE', 'REV', 'LIMIT', '0', '1000')) do
    if call('EXISTS', '@ready:' .. queue) == 1 then wake(queue) end
  end
end

function enqueue(job, at_front)
  -- A new job needs no state, which halves its memory.
  if job.status or job.detail or job.wants_key then
    job.status = 'ready'
    job.since = job.since or now
    save(job)
  end
  if call(at_front and 'LPUSH' or 'RPUSH', '@ready:' .. job.queue, job.id) == 1 then
    wake(job.queue)
  end
end

-- For a job that goes before all others, however long they have waited.
function put_first(job)
  job.is_next = true
  enqueue(job, true)
end

function schedule(job, due)
  if not due or due <= now then return enqueue(job) end
  job.status, job.since, job.delayed_at, job.is_next = 'delayed', due, now, nil
  save(job)
  call('ZADD', '@delayed:' .. job.queue, due, job.id)
  if first_of('@delayed:' .. job.queue) == job.id then wake(job.queue, due) end
end

-- Jobs start in the order in which they became due. So a delayed one goes to the front of the
-- ready list, but only once it has waited longer than the job that stands there.
function promote_due(queue)
  local key = '@delayed:' .. queue
  local _, earliest = first_of(key)
  if not earliest or earliest > now then return end
  local since, first = oldest_ready(queue)
  if first and first.is_next then return end
  local latest = since and since <= now and '(' .. since or now_text
  local due = call('ZRANGE', key, '-inf', latest, 'BYSCORE', 'LIMIT', '0', '100')
  if #due == 0 then return end
  call('ZREM', key, unpack(due))
  budget = budget - #due * COST_OF_PROMOTION
  for i = #due, 1, -1 do enqueue(load_job(due[i]), true) end
end

-- The job that an entry of a ready list stands for, unless it has since left the list.
function ready_job(queue, id, record, state)
  local job = open_job(id, record, state)
  if job and job.status == 'ready' then
    job.queue = queue
    return job
  end
end

function ready_count(queue)
  return call('LLEN', '@ready:' .. queue) - counted('stale ' .. queue)
end

-- Removing from the middle of a list is slow, so the entry stays and is counted as stale.
function leave_ready(job)
  local key, stale = '@ready:' .. job.queue, 'stale ' .. job.queue
  if call('LINDEX', key, '0') == job.id then call('LPOP', key) else count(stale, 1) end
  if ready_count(job.queue) <= 0 then
    call('UNLINK', key)
    count(stale, -counted(stale))
  end
end

-- Since when the first ready job has waited for a runner, and that job.
function oldest_ready(queue)
  local key = '@ready:' .. queue
  repeat
    local id = call('LINDEX', key, '0')
    if not id then return nil end
    local record = record_of(id)
    local job = ready_job(queue, id, record, call('HGET', '@states', id))
    if job then return job.since or dispatched_at(record), job end
    call('LPOP', key)
    count('stale ' .. queue, -1)
    budget = budget - COST_OF_STALE_ENTRY
  until budget <= 0
end

-- For how long a job of these queues has waited, or with none named, of any.
function longest_wait(queues)
  local oldest = now
  if not queues[1] then queues = call('ZRANGE', '@active', '-inf', now_text .. '999', 'BYSCORE', 'LIMIT', '0', '100') end
  for i, moment in ipairs(queues[1] and call('ZMSCORE', '@active', unpack(queues)) or {}) do
    local queue = queues[i]
    if moment and moment / 1000 < now + 1 and budget > 0 and not paused_until(queue) then
      local _, due = first_of('@delayed:' .. queue)
      oldest, budget = math.min(oldest, oldest_ready(queue) or now, due or now), budget - COST_OF_LOOK
    end
  end
  return now - oldest
end

function paused_until(queue)
  local latest
  for i, value in ipairs(call('HMGET', '@paused', queue, '*')) do
    local moment = value == '0' and math.huge or tonumber(value or 0)
    if moment > now then
      latest = math.max(moment, latest or 0)
    elseif value then
      -- It has ended, and would slow every claim.
      call('HDEL', '@paused', i == 1 and queue or '*')
    end
  end
  return latest
end

-- Delayed, ready, blocked and running jobs.
function queue_sizes(queue)
  local delayed = '@delayed:' .. queue
  local due = call('ZCOUNT', delayed, '-inf', now_text)
  return call('ZCARD', delayed) - due, ready_count(queue) + due,
    call('ZCARD', '@blocked:' .. queue), counted('running ' .. queue)
end
