-- Changes one of a running job's steps.
-- ARGV: job, lease, field, and the packed fields of the Step to set.
-- Reply: whether the lease still runs the job.
local id, lease, field, packed = unpack(ARGV, 1, 4)
local job = owned_job(id, lease)
if not job then return 0 end
write_step(job, field, with_fields(read_step(job, field) or {}, packed))
return 1
