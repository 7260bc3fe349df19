-- Begins a running job's sleep or its wait for a signal, or looks at it again.
-- ARGV: job, lease, field, and the packed Step that it would be if it began now.
-- Reply: the Step as it is; nothing if the lease no longer runs the job.
local id, lease, field, packed = unpack(ARGV, 1, 4)
local job = owned_job(id, lease)
if not job then return false end
local step = read_wait(job, field) or {}
if not step.started then
  with_fields(step, packed)
  step.started, step.revivals = precise_now, job.revivals
  step.due = step.span and now + step.span or step.due
end
times_out(job, step)
write_step(job, field, step)
return cmsgpack.pack(step)
