-- A job for which its gates have room may still have to give way to others of its queue. It then
-- joins their stop, where rank decides. Each function returns that stop's gate, and now.

-- A job that this many rate limits in a row have turned away saves up at all of its own at once.
-- Doing so from the start would let one tenant's spent budget hold up a limit that all share.
local MOST_BOUNCES = 2

-- When the stop opens at which a costly job is saving up room in this rate limit, and that stop.
function saving_until(queue, name)
  local stop = call('HGET', '@saving:' .. queue, name)
  return stop and tonumber(call('ZSCORE', '@reopen:' .. queue, stop) or 0) or 0, stop
end

-- For a job that waits at `gate` until `opens`.
function save_up(job, gate, opens)
  if not (gate.cost and opens) then return end
  for _, own in ipairs((job.bounces or 0) >= MOST_BOUNCES and job.spec.gates or { gate }) do
    if own.cost and opens > saving_until(job.queue, own.name) then
      call('HSET', '@saving:' .. job.queue, own.name, stop_of(gate))
    end
  end
end

function stop_saving(job)
  job.bounces = nil
  for _, gate in ipairs(job.spec.gates) do call('HDEL', '@saving:' .. job.queue, gate.name) end
end

-- Without this, small jobs would starve a costly one. A job gives way once only, or two such limits
-- could pass its line to and fro. `stop` is where it waits, if anywhere.
function saving_gate(job, stop)
  for _, gate in ipairs(not job.has_given_way and (job.bounces or 0) < MOST_BOUNCES and job.spec.gates or {}) do
    if gate.per and not (gate.drop or gate.after) then
      local opens, other = saving_until(job.queue, gate.name)
      -- Room that is left unused any earlier would be lost.
      if other ~= stop and opens > now and opens <= now + gate.per + 1 then
        local name, size = gate_at(other)
        return { name = name, count = size, per = gate.per }, now
      end
    end
  end
end

-- A ready job would otherwise take the turn of those that are blocked.
function crowded_gate(job)
  for _, gate in ipairs(job.spec.gates) do
    if not (gate.drop or gate.after) and has_stop(job.queue, stop_of(gate)) then return gate, now end
  end
  return saving_gate(job)
end
