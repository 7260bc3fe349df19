-- Begins a running job's sleep or its wait for a signal, or looks at one of its waits again.
-- ARGV: job, lease, field, and the packed Step that it would be if it began now.
-- Reply: the Step as it is; nothing if the lease no longer runs the job.
local id, lease, field, packed = unpack(ARGV, 1, 4)
local job = owned_job(id, lease)
if not job then return false end
local step = read_step(job, field) or {}
if not step.started then
  for name, value in pairs(cmsgpack.unpack(packed)) do step[name] = value end
  step.started, step.due = precise_now, step.span and now + step.span or step.due
end
times_out(job, step)
-- The child may yet be retried, and every later run must meet the error that this one meets.
if step.child and step.status and step.status ~= 'succeeded' and not step.raised then
  step.raised = { status = step.status, value = step.value }
end
write_step(job, field, step)
return cmsgpack.pack(step)
