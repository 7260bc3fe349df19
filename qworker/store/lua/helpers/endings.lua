-- How a job ends, and all that follows from its end.

-- Takes a waiting job out of wherever it is.
function leave_place(job)
  local status = job.status
  if status == 'ready' then
    leave_ready(job)
  elseif status == 'delayed' then
    leave_delayed(job)
  elseif job.is_following then
    stop_following(job)
  elseif job.is_suspended then
    leave_suspension(job)
  elseif status == 'blocked' then
    leave_line(job)
  end
end

-- The same for any job, and frees what its run held.
function vacate(job)
  if job.status == 'running' then
    count('running ' .. job.queue, -(job.alike or 1))
    job.lease, job.since = nil, nil
    if job.has_gates then release_gates(job) end
    if job.has_holdings then
      job.has_holdings = nil
      drop_holdings(job.id)
    end
    if job.cancelled then call('SREM', '@cancels', job.id) end
  else
    leave_place(job)
  end
  job.status = 'moving'
end

function erase(ids)
  call('HDEL', '@jobs', unpack(ids))
  call('HDEL', '@states', unpack(ids))
end

-- The summary of a job that ends without a result.
function summary_of(job, status)
  local name = name_of(record_of(job.id))
  local summary = table.concat({ '1', status, job.queue, name, job.attempts or 0, now_text, '0\n' }, ' ')
  return status == 'dropped' and has_expired(job) and summary .. '!' .. expiry_message(job) or summary
end

-- Tells the workflow, parent or schedule that a job has come from.
function report_ending(job, status, summary)
  local spec = job.spec
  if spec.flow then
    member_ended(spec.flow, job.id, status, summary, spec.link)
  elseif spec.parent then
    tell_parent(spec.parent, job.id, status, summary or failure_of(job.id))
  elseif spec.schedule then
    note_run_ended(spec.schedule, job.id, status)
  end
end

-- The one way out, for jobs that end with the same status. A bare job may stand for several, as
-- many as its `alike` says. For successes, `results` has three values for each, from `first` on:
-- its id, for how many milliseconds its summary stays, and that summary. A job that is false only
-- keeps the place of its three.
function finish(jobs, status, results, first)
  local ids, n = { nil }, 0
  for i = 1, #jobs do
    local job, at = jobs[i], first
    first = first and first + 3 * (job and job.alike or 1)
    if job then
      local spec, keep, summary = job.spec, nil, nil
      vacate(job)
      if spec then
        if spec.unique then release_key(job, status == 'succeeded') end
        if spec.ordered and not (spec.holds and status == 'failed') then
          leave_key(job, spec.holds and status == 'shelved')
        end
        if job.expires then call('ZREM', '@deadlines', job.id) end
      end
      if status == 'failed' then
        job.status = status
        save(job)
      else
        local endings = results or { job.id, KEEP, summary_of(job, status == 'shelved' and 'cancelled' or status) }
        for j = at or 1, (first or 4) - 3, 3 do
          n, keep, summary = n + 1, endings[j + 1], endings[j + 2]
          ids[n] = endings[j]
          if keep ~= '0' then call('SET', '@done:' .. ids[n], summary, 'PX', keep) end
        end
        if job.detail then call('PEXPIRE', '@detail:' .. job.id, keep) end
        if job.has_output then call('PEXPIRE', '@output:' .. job.id, keep) end
        if job.has_steps then end_steps(job, keep, job.cancelled or status ~= 'succeeded') end
        if spec and status ~= 'shelved' then drop_payload(spec) end
      end
      if job.watched then notify(job.id) end
      if spec then report_ending(job, status, job.passes_on or summary) end
    end
  end
  if n > 0 then erase(ids) end
end

-- A hook is an ordinary job, with the arguments of the job that it is about.
function queue_hook(job, failure)
  local own = job.spec or {}
  local spec = { hook = job.id, payload = own.payload, priority = own.priority, fair = own.fair, weight = own.weight }
  -- Jobs that never started may expire by the thousand, and their hooks must not hold up live ones.
  spec.is_leisurely = not job.first_start or nil
  local record = copy_record(record_of(job.id), job.queue, spec)
  if not record then return end
  share_payload(spec)
  local hook = from_record(string.sub(redis.sha1hex(job.id .. time[1] .. time[2]), 1, 20), record)
  set_detail(hook, 'subject', failure)
  admit(hook, record)
  return hook.id
end

-- Ends a job that will not run again. One that has started or expired gets its hook, whose id is returned.
function abort(job, status, is_hookless)
  local failure = { cause = 'cancelled', error_type = 'Cancelled', error = 'the job was ' .. status }
  local is_expired, hook = status == 'dropped' and has_expired(job), nil
  if is_expired then failure = { cause = 'expired', error_type = 'Expired', error = expiry_message(job) } end
  if not is_hookless and (is_expired or job.first_start and not (job.spec and job.spec.hook)) then
    failure.attempts = job.attempts
    hook = queue_hook(job, cjson.encode(failure))
  end
  -- A member that its workflow's failure stopped is kept, for when the workflow is retried.
  if status == 'cancelled' and not job.cancelled and shelve(job) then status = 'shelved' end
  finish({ job }, status)
  return hook
end

-- Cancels a waiting job, or asks a running one to stop.
function cancel_job(job)
  job.cancelled = true
  if job.status ~= 'running' then return abort(job, 'cancelled') end
  save(job)
  call('SADD', '@cancels', job.id)
  local worker = call('HGET', '@lease:' .. job.lease, 'worker')
  if worker then signal(worker) end
end

-- The same for a job or a workflow, by its id. Returns false if it had ended.
function cancel(id)
  local job = load_job(id)
  if job and job.queue and job.status ~= 'failed' then
    cancel_job(job)
  elseif call('HGET', '@flow:' .. id, 'status') == 'running' then
    stop_flow(id, 'cancel')
  else
    return false
  end
  return true
end

-- Every verb that can end a job returns through this.
function commit(reply)
  if agenda[1] then advance_flows() end
  save_counts()
  return reply
end
