-- A job's steps are the fields of one hash; Step in format/steps.py describes them. A job whose
-- run ends on a step that has to wait is suspended, and runs again from its first line.

-- As in format/steps.py.
local MOST_STEPS = 10000

function read_step(job, field)
  local stored = paid_for(call('HGET', '@steps:' .. job.id, field))
  return stored and cmsgpack.unpack(stored)
end

-- The same for a sleep or a signal. A retry from the failed list forgets the timeouts that have
-- passed by then, except those on which a later step rests.
function read_wait(job, field)
  local step = read_step(job, field)
  local is_older = step and step.due and step.revivals ~= job.revivals and step.due <= job.revived_at
  local has_timed_out = is_older and step.status ~= 'succeeded' and string.find(field, '^receive:')
  if has_timed_out and not step.raised then return nil end
  return step
end

function with_fields(step, packed)
  for name, value in pairs(cmsgpack.unpack(packed)) do step[name] = value end
  return step
end

function write_step(job, field, step)
  write_packed_step(job, field, cmsgpack.pack(step), step.payload)
end

function write_packed_step(job, field, packed, payload)
  call('HSET', '@steps:' .. job.id, field, packed)
  if payload then add_belonging(belongings_of(job), payload, PAYLOAD) end
  if job.has_steps then return end
  -- A workflow's failure lets it finish, like a member that is running. Shelving would lose its steps.
  job.has_steps, job.spared = true, job.spec and job.spec.flow and true
  save(job)
end

-- Ends a sleep, or a wait for a signal, if its time is up. Returns whether it did.
function times_out(job, step)
  -- The alarm has come early if the job was promoted, or the clock went back and its delay was reset.
  local is_due = step.due and (step.due <= now or (step.span or job.was_promoted) and step.due == job.alarm)
  if step.status or not is_due then return false end
  step.status, step.ended = 'elapsed', math.min(step.due, precise_now)
  return true
end

-- `waits` is a Suspension (format/steps.py). With nothing but timers to wait for, the job is delayed.
function suspend(job, waits)
  job.suspended_at = now
  -- Half done, it must wait at a gate that would drop a new job.
  for _, gate in ipairs(job.spec and job.spec.gates or {}) do gate.drop = nil end
  if waits.listens and job.has_news or waits.due and waits.due <= now then
    job.since = now
    enqueue(job)
  elseif waits.listens then
    job.status, job.is_suspended = 'blocked', true
    save(job)
    call('ZADD', '@blocked:' .. job.queue, next_order(), job.id)
    if waits.due then call('ZADD', '@timeouts', waits.due, job.id) end
  else
    job.alarm, job.was_promoted = waits.due, nil
    -- No sleep outlasts its length, even if it began by a clock that has since gone back.
    schedule(job, math.min(waits.due, now + (waits.span or math.huge)))
  end
end

function leave_suspension(job)
  call('ZREM', '@blocked:' .. job.queue, job.id)
  call('ZREM', '@timeouts', job.id)
  job.is_suspended = nil
end

-- For a job that has been waiting for a step which has now ended.
function bring_news(job)
  if job.is_suspended then
    leave_suspension(job)
    job.since = now
    enqueue(job)
  elseif job.status == 'running' then
    -- This run may be about to be suspended for that very step.
    job.has_news = true
    save(job)
  end
end

-- As a run starts. The time for which the job was suspended is not taken from its `retry_for`.
function note_resumption(job)
  if job.suspended_at then job.first_start = job.first_start + now - job.suspended_at end
  job.suspended_at, job.has_news = nil, nil
end

-- Queues a share of the blocked jobs whose timer is due. Returns whether more may be.
function wake_timed_out()
  local ids = call('ZRANGE', '@timeouts', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '200')
  for _, id in ipairs(ids) do
    local job = load_job(id)
    if job and job.is_suspended then bring_news(job) else call('ZREM', '@timeouts', id) end
  end
  return #ids == 200
end

-- The steps stay for `keep` milliseconds, to be looked at.
function end_steps(job, keep, cancels_children)
  call('PEXPIRE', '@steps:' .. job.id, keep)
  if job.belongings then give_up_belongings(job.belongings, cancels_children) end
  job.has_steps, job.belongings, job.suspended_at, job.alarm = nil, nil, nil, nil
end
