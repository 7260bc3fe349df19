-- A queue's ready and delayed jobs, and the markers that wake the runners which wait for it.

-- Notes that a queue has work, now or at `moment`, and wakes an idle runner to learn of it.
function wake(queue, moment)
  call('ZADD', '@active', 'LT', moment and moment * 1000 or now_text .. '000', queue)
  call('ZADD', '@wake:' .. queue, '0', '')
  call('ZADD', '@wake:*', '0', '')
end

-- `queues` learns of a queue only as it comes to rest, which spares a waiting runner that delay.
function all_queues()
  return call('ZUNION', '2', '@queues', '@active')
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

function schedule(job, due)
  if not due or due <= now then return enqueue(job) end
  job.status, job.since = 'delayed', due
  save(job)
  call('ZADD', '@delayed:' .. job.queue, due, job.id)
  if first_of('@delayed:' .. job.queue) == job.id then wake(job.queue, due) end
end

function promote_due(queue)
  local key = '@delayed:' .. queue
  local due = call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '100')
  if #due == 0 then return end
  call('ZREM', key, unpack(due))
  budget = budget - #due * COST_OF_PROMOTION
  for _, id in ipairs(due) do enqueue(load_job(id)) end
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

-- Since when the first ready job has waited for a runner.
function oldest_ready(queue)
  local key = '@ready:' .. queue
  for _ = 1, 1000 do
    local id = call('LINDEX', key, '0')
    if not id then return nil end
    local record = call('HGET', '@jobs', id)
    local job = ready_job(queue, id, record, call('HGET', '@states', id))
    if job then return job.since or dispatched_at(record) end
    call('LPOP', key)
    count('stale ' .. queue, -1)
  end
end

function paused_until(queue)
  local latest
  for _, value in ipairs(call('HMGET', '@paused', queue, '*')) do
    local moment = value == '0' and math.huge or tonumber(value or 0)
    if moment > now then latest = math.max(moment, latest or 0) end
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
