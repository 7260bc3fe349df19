-- Claiming ahead: a runner may ask for short jobs beyond its free slots, which it holds until a
-- slot is free. While a claim looks ahead, it has these fields too:
--   ahead    how many of its `want` are beyond the free slots
--   kinds    the names of the jobs that may be held, each with the microseconds that one will take
--   room     the microseconds of work that it may still take ahead

function look_ahead(claim, ahead, most)
  claim.ahead = math.min(ahead.count, most)
  claim.want, claim.kinds, claim.room = claim.want + claim.ahead, ahead.kinds, ahead.room
end

-- From here on it claims only for free slots. `want` may become negative.
function stop_looking_ahead(claim)
  if claim.kinds then claim.want, claim.kinds = claim.want - claim.ahead, nil end
end

-- Whether holding it can cost it no more than a try, and nobody else anything.
function may_be_held(job)
  local spec = job.spec
  if job.first_start or job.damaged or job.expires then return false end
  return not (spec and (spec.gates or spec.unique or spec.flow or spec.parent or spec.hook or spec.fair or spec.ordered))
end

-- A recall is a worker's taking back of all that its runner has not begun. They are numbered.
-- Until a runner has heeded the latest, it would begin nothing that it claims. Once it has, it
-- has handed those jobs back itself, and a recall that is still on its way must change nothing.
function has_heeded(lease, heeded, recalls)
  if heeded > recalls then call('HSET', '@lease:' .. lease, 'recalls', heeded) end
  return heeded >= recalls
end
