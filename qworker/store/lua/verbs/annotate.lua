-- Saves a running job's cursor or progress.
-- ARGV: id, lease, field, value.
-- Reply: 'lost' if the lease no longer runs the job, else 'cancel', 'restart' or 'ok'.
-- @once
local job = owned_job(ARGV[1], ARGV[2])
if not job then return 'lost' end
local had_detail = job.detail
set_detail(job, ARGV[3], ARGV[4])
if not had_detail then save(job) end
return advice_for(job)
