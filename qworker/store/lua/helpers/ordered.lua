-- Jobs with one ordered key wait in the order of their `number`. Only the first, the head, is in
-- its queue; the others follow it, blocked. The head's score is 0. A job that comes back to its old
-- place, as a retried one does, passes the head only if that has never started.
--
-- With `holds`, a key also has its failed head, and members that a stopped workflow has put back.

-- For how long a head is put off at a time while members are coming back.
local RETURN_WAIT = 50

function ordered_key(job)
  return '@ordered:' .. job.spec.ordered
end

-- So that operators can list the keys, the longest first.
function index_key(job)
  local size = call('ZCARD', ordered_key(job))
  if size == 0 then return call('ZREM', '@ordered_keys', job.spec.ordered) end
  call('ZADD', '@ordered_keys', size, job.spec.ordered)
end

function follow(job)
  call('ZADD', ordered_key(job), job.number, job.id)
  index_key(job)
  job.status, job.is_following, job.is_next = 'blocked', true, nil
  save(job)
  call('ZADD', '@blocked:' .. job.queue, job.number, job.id)
  -- The head may be in another queue, and this one must be listed.
  call('ZADD', '@queues', now_text, job.queue)
end

-- Makes a head follow a job that comes back with a lower number, if it can. Returns whether it did.
function steps_back(key, id, number)
  local head = load_job(id) or shelved_state(id)
  if not head or head.first_start or head.number < number then return false end
  call('ZADD', key, head.number, id)
  if head.status then
    leave_place(head)
    follow(head)
  end
  return true
end

-- Gives a job its place. Returns whether it has to follow another.
function join_key(job, due)
  local key = ordered_key(job)
  local head_id = call('ZRANGE', key, '0', '0')[1]
  if job.number and head_id and head_id ~= job.id and steps_back(key, head_id, job.number) then head_id = nil end
  job.number = job.number or next_order()
  if not head_id then
    call('ZADD', key, '0', job.id)
    index_key(job)
  end
  if not head_id or head_id == job.id then return false end
  job.since = math.max(due or now, now)
  follow(job)
  return true
end

-- A large workflow takes several scripts to resume, and its members come back in any order.
-- Returns whether that has put the job off.
function waits_for_returns(job)
  if job.first_start or call('EXISTS', '@resuming') == 0 then return false end
  put_by_time(job, now + RETURN_WAIT)
  return true
end

function stop_following(job)
  call('ZREM', '@blocked:' .. job.queue, job.id)
  job.is_following = nil
end

-- Takes a job from its key, or with `keeps_place`, only from being its head. Any new head goes to
-- the place in its queue that its age has earned.
function leave_key(job, keeps_place)
  local key = ordered_key(job)
  if keeps_place then call('ZADD', key, job.number, job.id) else call('ZREM', key, job.id) end
  index_key(job)
  local id, number = first_of(key)
  if not id or number == 0 then return end
  call('ZADD', key, '0', id)
  -- A member that was put back heads its key from the shelf.
  local heir = id ~= job.id and load_job(id)
  if not heir then return end
  stop_following(heir)
  -- Its time may be from before the clock went back.
  if heir.since > now then heir.since = math.min(heir.since, due_time(heir.spec, now) or now) end
  put_by_age(heir)
end

function describe_place(job)
  local key = ordered_key(job)
  local id, ahead = call('ZRANGE', key, '0', '0')[1], call('ZCOUNT', key, '0', job.number - 1)
  local head = load_job(id) or shelved_state(id) or {}
  return cmsgpack.pack({
    key = job.spec.ordered, head = id, ahead = ahead, previous = call('ZRANGE', key, ahead - 1, ahead - 1)[1],
    has_failed = head.status == 'failed', has_expired = has_expired(head) or nil, workflow = head.flow,
  })
end
