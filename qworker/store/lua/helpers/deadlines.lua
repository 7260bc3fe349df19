-- A job's `expires` is the moment from which no run of it starts. A claim drops the expired jobs
-- that it meets, and the `expire` verb drops the rest, wherever they wait.

-- A job that has a deadline already keeps it.
function set_deadline(job, due)
  local spec = job.spec
  job.expires = job.expires or spec.expires_at or spec.expires and math.max(due or 0, spec.made or now) + spec.expires
  if job.expires then call('ZADD', '@deadlines', job.expires, job.id) end
end

-- One that was cut short is judged first, since it may have failed.
function has_expired(job)
  return job.expires and job.expires <= now and not job.crash
end

-- Ends a job that is not to run. `hookless` has the names of the jobs that are known to have no
-- hook. Returns a Note (operations/exchange.py).
function drop(job, reason, hookless)
  local name = name_of(record_of(job.id))
  local became = has_expired(job) and 'expired' or reason or 'dropped'
  local hook = abort(job, 'dropped', hookless and hookless[name])
  return { id = job.id, became = became, job = name, queue = job.queue, hook = hook }
end

function expiry_message(job)
  if not job.runs then return 'it expired before it could start' end
  local last_error = cjson.decode(call('HGET', '@detail:' .. job.id, 'run ' .. job.runs) or '{}').error
  return 'it expired before it could run again' .. (last_error and ', after ' .. last_error or '')
end

function has_due_deadline()
  local _, moment = first_of('@deadlines')
  return moment ~= nil and moment <= now
end
