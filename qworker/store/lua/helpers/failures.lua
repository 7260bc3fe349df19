-- The failed list, its counts by group, and its tracebacks.

-- A traceback comes in parts (format/traces.py). Each is stored once, however many jobs have it.
function share_trace(job, parts)
  job.trace = {}
  for i, part in ipairs(parts) do
    job.trace[i] = string.sub(redis.sha1hex(part), 1, 20)
    if call('HINCRBY', '@trace_users', job.trace[i], '1') == 1 then call('HSET', '@traces', job.trace[i], part) end
  end
end

function drop_trace(job)
  for _, digest in ipairs(job.trace or {}) do
    if add_or_remove('@trace_users', digest, -1) <= 0 then call('HDEL', '@traces', digest) end
  end
end

function trace_of(job)
  local parts = job and job.trace and call('HMGET', '@traces', unpack(job.trace)) or {}
  for _, part in ipairs(parts) do paid_for(part) end
  return parts
end

-- An entry of the failed list is the time in microseconds, the id, and text to filter by.
function list_failure(job, setback)
  job.entry = string.format('%016d', precise_now * 1000) .. job.id .. setback.text
  job.group = setback.group
  set_detail(job, 'failure', setback.failure)
  if setback.trace then share_trace(job, setback.trace) end
  call('HDEL', '@detail:' .. job.id, 'hook_error', 'hook_status')
  call('ZADD', '@failed', '0', job.entry)
  call('HINCRBY', '@failed:groups', job.group, '1')
  call('HSET', '@failed:latest', job.group, now_text .. ' ' .. setback.error)
  count('failed ' .. job.queue, 1)
end

function unlist_failure(job)
  call('ZREM', '@failed', job.entry)
  drop_trace(job)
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
