-- Jobs with one ordered key wait in the order of their `number`. Only the first, the head, is in
-- its queue; the others follow it, blocked. The head's score is 0, so that no job which comes back
-- to its old place, as a retried one does, can pass it.

function ordered_key(job)
  return '@ordered:' .. job.spec.ordered
end

-- Gives a job its place. Returns whether it has to follow another.
function join_key(job, due)
  local key = ordered_key(job)
  local head = call('ZRANGE', key, '0', '0')[1]
  job.number = job.number or next_order()
  if not head then call('ZADD', key, '0', job.id) end
  if not head or head == job.id then return false end
  call('ZADD', key, job.number, job.id)
  job.status, job.is_following, job.since = 'blocked', true, math.max(due or now, now)
  save(job)
  call('ZADD', '@blocked:' .. job.queue, job.number, job.id)
  -- The head may be in another queue, and this one must be listed.
  call('ZADD', '@queues', now_text, job.queue)
  return true
end

function stop_following(job)
  call('ZREM', '@blocked:' .. job.queue, job.id)
  job.is_following = nil
end

-- Takes a job from its key. If that was the head, the next goes to the place that its age has earned.
function leave_key(job)
  local key = ordered_key(job)
  call('ZREM', key, job.id)
  local id, number = first_of(key)
  if not id or number == 0 then return end
  call('ZADD', key, '0', id)
  local heir = load_job(id)
  stop_following(heir)
  -- Its time may be from before the clock went back.
  if heir.since > now then heir.since = math.min(heir.since, due_time(heir.spec, now) or now) end
  put_by_age(heir)
end

function describe_place(job)
  local key = ordered_key(job)
  local head, ahead = load_job(call('ZRANGE', key, '0', '0')[1]), call('ZCOUNT', key, '0', job.number - 1)
  return cmsgpack.pack({
    key = job.spec.ordered, head = head.id, has_failed = head.status == 'failed', ahead = ahead,
    previous = call('ZRANGE', key, ahead - 1, ahead - 1)[1],
  })
end
