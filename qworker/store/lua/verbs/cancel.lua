-- ARGV: the id of a job or workflow.
-- Reply: 1 if it had not ended.
-- @once
local id = ARGV[1]
local job = load_job(id)
if job and job.queue and job.status ~= 'failed' then
  cancel_job(job)
  return commit(1)
end
local status = call('HGET', '@flow:' .. id, 'status')
if status ~= 'running' then return 0 end
stop_flow(id, 'cancel')
return commit(1)
