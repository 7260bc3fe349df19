-- give_up and put_back take a running job and a runner's Outcome (records.py). They return
-- what became of the job, and the id of a hook that they queued.

function give_up(job, outcome)
  if job.spec and job.spec.hook and report_hook(job, 'failed', outcome.error) then
    finish(job, 'dropped')
    return 'failed'
  end
  list_failure(job, outcome)
  finish(job, 'failed')
  return 'failed', outcome.hook and queue_hook(job, outcome.failure)
end

function put_back(job, outcome)
  local action = outcome.action
  if action ~= 'retry' and not job.crash then job.attempts = job.attempts - 1 end
  if action == 'unknown' then
    job.unknown_since = job.unknown_since or now
    if not job.runs and not job.crash then job.first_start = nil end
  else
    job.unknown_since, job.crash = nil, nil
  end
  if outcome.hold then
    any_holds = true
    call('ZADD', '@holds', 'GT', now + outcome.delay, hold_name(outcome.hold))
  end
  if job.cancelled or is_halted(job) then return 'cancelled', abort(job, 'cancelled') end
  if action == 'retry' and job.spec and job.spec.hook then report_hook(job, 'retrying', outcome.error) end
  vacate(job)
  if action ~= 'interrupt' then
    schedule(job, now + outcome.delay)
  elseif not rejoin_line(job) then
    enqueue(job, true)
  end
  return action
end

-- `data` is a summary if there is a `keep`, else an Outcome. Returns whether the run is refunded.
function settle(claim, id, job, keep, data)
  if not job or job.lease ~= claim.lease then return note(claim, { id = id, became = 'refused' }) end
  if keep ~= '' then
    if job.spec and job.spec.hook then report_hook(job, 'succeeded') end
    return finish(job, 'succeeded', data, keep)
  end
  local outcome = cmsgpack.unpack(data)
  local became, hook
  if outcome.run then record_run(job, outcome.run) end
  if outcome.action == 'fail' and not job.cancelled then
    became, hook = give_up(job, outcome)
  else
    became, hook = put_back(job, outcome)
  end
  note(claim, { id = id, became = became, hook = hook or nil })
  return outcome.refund
end
