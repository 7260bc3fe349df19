-- A job for which its gates have room may still have to give way to others. It then waits at one of
-- its own gates. Each function returns that gate, and when to look again.

-- How long a free slot of a semaphore is left for the runners of another queue.
local HANDOVER = 20

-- How many of a semaphore's other queues are looked at.
local MOST_RIVALS = '8'

-- A ready job would otherwise take the turn of those that are blocked.
function crowded_gate(job)
  for _, gate in ipairs(job.spec.gates) do
    if not (gate.drop or gate.after) and has_stop(job.queue, stop_of(gate)) then return gate, now end
  end
end

function last_served(queue, stop)
  return (call('HGET', '@served', queue .. ' ' .. stop) or 0) + 0
end

-- Until when a semaphore is left to a queue that this runner does not serve. That queue's stop must
-- have only just opened: one that has stayed open has no free runner, and holds up nobody.
function handover_ends(claim, job, gate, stop)
  for _, waiter in ipairs(call('SRANDMEMBER', '@waiters:' .. gate.name, MOST_RIVALS)) do
    local queue, size = string.match(waiter, '^(%S+) (%d+)')
    local rival = size .. ' ' .. gate.name
    local opened = not serves(claim, queue) and call('ZSCORE', '@opened:' .. queue, rival)
    if opened and math.abs(now - opened) < HANDOVER then
      if stop ~= stop_of(gate) or last_served(queue, rival) <= last_served(job.queue, stop) then
        return opened + HANDOVER
      end
    end
  end
end

function serves(claim, queue)
  for _, own in ipairs(claim.own_queues) do
    if own == queue then return true end
  end
  return false
end

-- A runner that frees a semaphore would otherwise take it again before any other had heard of it.
function contested_gate(claim, job, stop)
  for _, gate in ipairs(claim.own_queues and job.spec.gates or {}) do
    local ends = not (gate.per or gate.breaker or gate.drop or gate.after) and handover_ends(claim, job, gate, stop)
    if ends then return gate, ends end
  end
end

-- `stop` is where the job waits, or nothing if it is ready.
function give_way(claim, job, stop)
  local gate, opens
  if not stop then gate, opens = crowded_gate(job) end
  if not gate then gate, opens = saving_gate(job, stop) end
  if not gate then gate, opens = contested_gate(claim, job, stop) end
  return gate, opens
end
