-- Makes a job due now. One that follows others on an ordered key still waits for them.
-- ARGV: id.
-- Reply: 1 if it was not yet due.
-- @once
local job = load_job(ARGV[1])
if not (job and (job.status == 'delayed' or job.is_following) and job.since > now) then return 0 end
if job.is_following then
  job.since = now
  save(job)
else
  vacate(job)
  job.since, job.was_promoted = now, true
  enqueue(job)
end
return commit(1)
