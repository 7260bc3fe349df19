-- The failed list, and its counts by group.

-- An entry of the failed list is the time in microseconds, the id, and text to filter by.
function list_failure(job, setback)
  job.entry = string.format('%016d', precise_now * 1000) .. job.id .. setback.text
  job.group = setback.group
  set_detail(job, 'failure', setback.failure)
  call('HDEL', '@detail:' .. job.id, 'hook_error', 'hook_status')
  call('ZADD', '@failed', '0', job.entry)
  call('HINCRBY', '@failed:groups', job.group, '1')
  call('HSET', '@failed:latest', job.group, now_text .. ' ' .. setback.error)
  count('failed ' .. job.queue, 1)
end

function unlist_failure(job)
  call('ZREM', '@failed', job.entry)
  if add_or_remove('@failed:groups', job.group, -1) <= 0 then call('HDEL', '@failed:latest', job.group) end
  count('failed ' .. job.queue, -1)
end

function failed_job(id)
  local job = load_job(id)
  if job and job.status == 'failed' then return job end
end

-- Shows a hook's fate beside the job that it is about. Returns whether that job is still listed.
function report_hook(hook, status, problem)
  if not failed_job(hook.spec.hook) then return false end
  local key = '@detail:' .. hook.spec.hook
  call('HSET', key, 'hook_status', status)
  if problem then call('HSET', key, 'hook_error', problem) end
  return true
end
