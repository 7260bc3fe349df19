-- A quota is what is left of a worker's --max-jobs. Each claim takes from it, unless it is by name.

-- For a job that is still running, and that its runner has not begun.
function return_to_quota(job)
  if job.is_named then return end
  local worker = '@lease:' .. (call('HGET', '@lease:' .. job.lease, 'worker') or '')
  if call('HEXISTS', worker, 'quota') == 1 then call('HINCRBY', worker, 'quota', '1') end
end

-- Whether a worker sees the job to its end, whatever its quota: a crash to judge, or a failure hook.
function is_beyond_quota(job)
  return job.crash or job.spec and job.spec.hook
end
