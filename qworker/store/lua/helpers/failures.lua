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

-- A group is a queue, a job and an error type. Messages are counted over all queues.
function messages_key(group)
  return '@failed:messages:' .. string.match(group, ' (.*)')
end

-- The digest of a failed job's message, and its entry in `failed:alike`, where the failures with
-- one message stand together by time. Release 0.1.0 stored neither.
function message_of(job)
  local message = string.match(job.entry, '\31m=(%x+)\31')
  return message, message and message .. string.sub(job.entry, 1, 16) .. job.id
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
  local message, alike = message_of(job)
  call('ZADD', messages_key(job.group), 'INCR', '1', message)
  call('ZADD', '@failed:alike', '0', alike)
  count('failed ' .. job.queue, 1)
  if job.number and job.spec.holds then call('ZADD', '@ordered_holds', now_text, job.spec.ordered) end
end

function unlist_failure(job)
  call('ZREM', '@failed', job.entry)
  drop_trace(job)
  if add_or_remove('@failed:groups', job.group, -1) <= 0 then call('HDEL', '@failed:latest', job.group) end
  count('failed ' .. job.queue, -1)
  if job.number and job.spec.holds then call('ZREM', '@ordered_holds', job.spec.ordered) end
  local message, alike = message_of(job)
  if not message then return end
  call('ZREM', '@failed:alike', alike)
  local messages = messages_key(job.group)
  if call('ZADD', messages, 'INCR', '-1', message) + 0 <= 0 then call('ZREM', messages, message) end
end

-- With a `moment`, not one that has failed since.
function failed_job(id, moment)
  local job = load_job(id)
  if not (job and job.status == 'failed') then return nil end
  if not (moment and is_since(math.floor(string.sub(job.entry, 1, 16) / 1000), moment)) then return job end
end

-- Queues a failed job again; with `record`, as that. Returns 'retried', 'expired', or the id of the
-- job that has its unique key.
function retry(failed, is_fresh, record)
  if failed.expires and failed.expires <= now then return 'expired' end
  -- From the record, so that one which has been mended gets its gates back.
  local job = from_record(failed.id, record or call('HGET', '@jobs', failed.id) or '')
  job.queue, job.detail, job.runs, job.has_output = failed.queue, true, failed.runs, failed.has_output
  job.expires, job.queued_at = failed.expires, now
  if not record then job.spec = job.spec or failed.spec end
  local keeps_key = failed.number and job.spec and job.spec.ordered == failed.spec.ordered
  job.number = keeps_key and failed.number or nil
  job.spared = job.spec and job.spec.flow and true
  if failed.has_steps and not is_fresh then
    job.has_steps, job.belongings = true, failed.belongings
    job.revivals, job.revived_at = (failed.revivals or 0) + 1, now
  end
  local original = admit(job)
  if original then return original end
  unlist_failure(failed)
  if failed.number and not keeps_key then leave_key(failed) end
  if record then
    call('HSET', '@jobs', job.id, record)
    drop_payload(failed.spec)
  end
  call('HDEL', '@detail:' .. job.id, 'failure', 'hook_error', 'hook_status')
  if is_fresh then call('HDEL', '@detail:' .. job.id, 'cursor', 'progress') end
  if is_fresh and failed.has_steps then end_steps(failed, '0', true) end
  if job.spec and job.spec.parent then tell_parent(job.spec.parent, job.id) end
  if job.spared then member_revived(job.spec.flow, job.id) end
  return 'retried'
end

-- Shows a hook's fate beside the job that it is about. Returns whether that job is still listed.
function report_hook(hook, status, problem)
  if not failed_job(hook.spec.hook) then return false end
  local key = '@detail:' .. hook.spec.hook
  call('HSET', key, 'hook_status', status)
  if problem then call('HSET', key, 'hook_error', problem) end
  return true
end
