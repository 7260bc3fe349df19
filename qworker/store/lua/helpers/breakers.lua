-- A breaker is a gate that errors close. (Users say that it then opens, as a circuit does; here it
-- trips.) Its key has `tripped`, when it last did, and until a success `cools`, when a probe may
-- start. The probe holds the gate as a semaphore of one, so any end of its run lets in another.

-- For how long after its cooldown a breaker remembers that it has tripped.
local BREAKER_KEEP = 86400000

function trip(gate)
  local key, cools = '@' .. gate.name, now + gate.breaker.cooldown
  call('HSET', key, 'tripped', now_text, 'cools', cools)
  call('DEL', '@window:' .. gate.name)
  expire_at(key, cools + BREAKER_KEEP)
end

-- When it last tripped, and when a probe may start, if it needs one.
function read_breaker(gate)
  local tripped, cools = unpack(call('HMGET', '@' .. gate.name, 'tripped', 'cools'))
  if not tripped or tripped + 0 <= now then return tonumber(tripped or 0), tonumber(cools or '') end
  -- The clock has gone back.
  call('HSET', '@' .. gate.name, 'tripped', now_text)
  if cools then trip(gate) end
  return read_breaker(gate)
end

function is_breaker_closed(gate)
  local _, cools = read_breaker(gate)
  if cools and cools > now then return true, cools end
  return cools and call('EXISTS', '@gate:' .. gate.name) == 1
end

function needs_probe(gate)
  return call('HEXISTS', '@' .. gate.name, 'cools') == 1
end

-- `names` are the job's breakers that count its error.
function count_error(job, names)
  for _, gate in ipairs(job.spec.gates) do
    local tripped, cools
    if names[gate.name] then tripped, cools = read_breaker(gate) end
    -- A run from before it tripped says nothing new.
    if tripped and job.started > tripped then
      local errors = { name = gate.name, per = gate.breaker.per }
      if cools or window(errors, math.huge) + 1 >= gate.count then
        trip(gate)
      else
        count_start(errors, job.id .. time[1] .. time[2])
      end
    end
  end
end

function count_success(job)
  for _, gate in ipairs(job.spec.gates) do
    if gate.breaker and call('HEXISTS', '@gate:' .. gate.name, job.id) == 1 then
      call('HDEL', '@' .. gate.name, 'cools')
    end
  end
end
