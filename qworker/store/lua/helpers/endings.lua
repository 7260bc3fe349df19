-- How a job ends, and all that follows from its end.

-- Takes a job out of wherever it is, and frees what its run held.
function vacate(job)
  local status = job.status
  if status == 'running' then
    count('running ' .. job.queue, -1)
    job.lease, job.since = nil, nil
    if job.has_gates then release_gates(job) end
    if job.has_holdings then
      job.has_holdings = nil
      drop_holdings(job.id)
    end
    if job.cancelled then call('SREM', '@cancels', job.id) end
  elseif status == 'ready' then
    leave_ready(job)
  elseif status == 'delayed' then
    call('ZREM', '@delayed:' .. job.queue, job.id)
  elseif status == 'blocked' then
    unpark(job)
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
  return table.concat({ '1', status, job.queue, name, job.attempts or 0, now_text, '0\n' }, ' ')
end

-- The one way out, for jobs that end with the same status. For successes, `results` has two
-- values for each job: for how many milliseconds its summary stays, and that summary.
-- It uses up `jobs`, which is left with their ids.
function finish(jobs, status, results)
  for i = 1, #jobs do
    local job = jobs[i]
    local id, spec, summary = job.id, job.spec, results and results[2 * i]
    vacate(job)
    if spec and spec.unique then release_key(job) end
    if status == 'failed' then
      job.status = status
      save(job)
    else
      local keep = results and results[2 * i - 1] or KEEP
      summary = summary or summary_of(job, status == 'shelved' and 'cancelled' or status)
      if keep ~= '0' then call('SET', '@done:' .. id, summary, 'PX', keep) end
      if job.detail then call('PEXPIRE', '@detail:' .. id, keep) end
      if spec and status ~= 'shelved' then drop_payload(spec) end
    end
    if job.watched then notify(id) end
    if spec and spec.flow then member_ended(spec.flow, id, status, spec.link and (job.passes_on or summary)) end
    jobs[i] = id
  end
  if status ~= 'failed' then erase(jobs) end
end

-- A hook is an ordinary job, with the arguments of the job that it is about.
function queue_hook(job, failure)
  local spec = { hook = job.id, payload = job.spec and job.spec.payload }
  local record = copy_record(record_of(job.id), job.queue, spec)
  if not record then return end
  share_payload(spec)
  local hook = from_record(string.sub(redis.sha1hex(job.id .. time[1] .. time[2]), 1, 20), record)
  set_detail(hook, 'subject', failure)
  admit(hook, record)
  return hook.id
end

-- Ends a job that will not run again. One that has started gets its hook, whose id is returned.
function abort(job, status)
  local hook
  if job.first_start and not (job.spec and job.spec.hook) then
    hook = queue_hook(job, cjson.encode({
      cause = 'cancelled', error_type = 'Cancelled', error = 'the job was ' .. status, attempts = job.attempts,
    }))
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

-- Every verb that can end a job returns through this.
function commit(reply)
  if agenda[1] then advance_flows() end
  save_counts()
  return reply
end
