-- A quota is what is left of a worker's --max-jobs. A job takes one from it as it is claimed.

-- A crash to judge or a failure hook takes nothing, and is seen to its end whatever is left.
function is_beyond_quota(job)
  return job.crash or job.spec and job.spec.hook
end

-- For a job that is still running, and that its runner has not begun.
function return_to_quota(job)
  if is_beyond_quota(job) then return end
  local worker = '@lease:' .. (call('HGET', '@lease:' .. job.lease, 'worker') or '')
  if call('HEXISTS', worker, 'quota') == 1 then call('HINCRBY', worker, 'quota', '1') end
end
