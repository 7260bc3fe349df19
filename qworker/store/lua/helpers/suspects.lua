-- A suspect is a job that had begun when its runner crashed. Its next run is alone in a runner, so
-- that only the guilty job uses up its tries. A runner with several slots therefore sets a suspect
-- aside, and tells its worker, which starts a solo runner to claim it by name.

-- After this long it is offered again, in case that worker has gone.
local ASIDE_FOR = 5000

function needs_solo(claim, job)
  if not job.is_suspect or job.crash or claim.is_solo then return false end
  local worker = call('HGET', '@lease:' .. claim.lease, 'worker')
  return call('HGET', '@lease:' .. worker, 'isolates') == '1'
end

-- A suspect at the head of its line stays there, and holds up its `stop`, so that it keeps its turn.
function set_aside(claim, job, stop)
  job.is_aside = true
  note(claim, { id = job.id, became = 'aside' })
  if not stop then return schedule(job, now + ASIDE_FOR) end
  save(job)
  close_stop(job.queue, stop, lane_of(job), now + ASIDE_FOR)
end

function claim_suspect(claim, id, is_spent)
  local job = load_job(id)
  if not (job and job.is_aside) or paused_until(job.queue) then return end
  if is_spent and not is_beyond_quota(job) then return end
  local stop = job.status == 'blocked' and call('HGET', '@lines', job.line)
  -- One that a gate has closed on meanwhile stays where it is in its line.
  if not (stop and obstacle(job)) then
    vacate(job)
    offer(claim, job)
  end
  if stop then open_stops(gate_at(stop)) end
end
