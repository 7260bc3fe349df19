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

function name_of(record)
  return string.match(record or '', '^1 %d+ %S+ (%S+)') or '?'
end

function erase(ids)
  call('HDEL', '@jobs', unpack(ids))
  call('HDEL', '@states', unpack(ids))
end

function keep_summary(id, summary, keep)
  if keep ~= '0' then call('SET', '@done:' .. id, summary, 'PX', keep) end
end

-- The one way out. `summary` is what stays readable for `keep` milliseconds.
function finish(job, status, summary, keep)
  vacate(job)
  local id, spec = job.id, job.spec
  if spec and spec.unique then release_key(job) end
  if status == 'failed' then
    job.status = status
    save(job)
  else
    summary = summary or table.concat({
      '1', status == 'shelved' and 'cancelled' or status, job.queue,
      name_of(call('HGET', '@jobs', id)), job.attempts or 0, now_text, '0\n',
    }, ' ')
    keep = keep or KEEP
    erase({ id })
    keep_summary(id, summary, keep)
    if job.detail then call('PEXPIRE', '@detail:' .. id, keep) end
  end
  if job.watched then notify(id) end
  if spec and spec.flow then member_ended(spec.flow, id, status, spec.link and summary) end
end

-- A hook is an ordinary job, with the payload of the job that it is about.
function queue_hook(job, failure)
  local name, payload = string.match(call('HGET', '@jobs', job.id) or '', '^1 %d+ %S+ (%S+) [^\n]*(.*)')
  if not name then return end
  local id = string.sub(redis.sha1hex(job.id .. time[1] .. time[2]), 1, 20)
  local spec = cjson.encode({ hook = job.id })
  local sealed = string.sub(redis.sha1hex(spec), 1, 8) .. spec
  local record = to_record(job.queue .. ' ' .. name .. ' ' .. sealed .. payload)
  local hook = from_record(id, record)
  set_detail(hook, 'subject', failure)
  admit(hook, record)
  return id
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
  finish(job, status)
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
