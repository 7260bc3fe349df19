-- An operator's action covers what was there at the moment of its question, however late the answer.

-- A time in the future is from before the clock went back, and so is older than any question.
function is_since(time_of_event, moment)
  return moment < time_of_event and time_of_event <= now
end

function is_waiting(job)
  return job.status == 'ready' or job.status == 'delayed' or job.status == 'blocked'
end

-- Whether a waiting job was waiting in its queue at `moment` too: not yet to come, nor running.
function was_waiting(job, moment, record)
  if is_since(dispatched_at(record) or 0, moment) or is_since(job.queued_at or 0, moment) then return false end
  if job.crash and job.started <= moment then return not is_since(job.crash.at, moment) end
  for n = job.runs or 0, 1, -1 do
    local run = paid_for(call('HGET', '@detail:' .. job.id, 'run ' .. n))
    if not run then break end
    run = cjson.decode(run)
    local ended = n == job.runs and job.settled_at or math.floor(run.started + run.runtime * 1000)
    if run.started <= moment then return not is_since(ended, moment) end
  end
  return true
end
