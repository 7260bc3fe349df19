-- A job for which its gates have room may still have to give way to others of its queue. It then
-- joins their stop, where rank decides. Each function returns that stop's gate, and now.

-- When the stop at which a rate limit is saving up for a costly job opens, and that stop's count.
function saving_until(queue, name)
  local size = call('HGET', '@saving:' .. queue, name)
  return size and tonumber(call('ZSCORE', '@reopen:' .. queue, size .. ' ' .. name) or 0) or 0, size
end

function save_up(queue, gate, opens)
  if gate.cost and opens and opens > saving_until(queue, gate.name) then
    call('HSET', '@saving:' .. queue, gate.name, gate.count)
  end
end

-- Without this, small jobs would starve a costly one. A job gives way once only, or two such limits
-- could pass its line to and fro. `stop` is where it waits, if anywhere.
function saving_gate(job, stop)
  for _, gate in ipairs(not job.has_given_way and job.spec.gates or {}) do
    if gate.per and not (gate.drop or gate.after) then
      local opens, size = saving_until(job.queue, gate.name)
      local other = { name = gate.name, count = size, per = gate.per }
      if opens > now and stop_of(other) ~= stop then return other, now end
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
