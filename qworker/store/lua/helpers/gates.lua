-- A gate is { name, count } for a semaphore, with `per` for a rate limit.

local any_holds = nil

function hold_name(name)
  return (string.gsub(name, '^rate:%d+:', 'rate:'))
end

function held_until(name)
  if any_holds == nil then any_holds = call('EXISTS', '@holds') == 1 end
  local moment = any_holds and tonumber(call('ZSCORE', '@holds', hold_name(name)) or 0)
  if moment and moment > now then return moment end
end

-- How many starts lie in the window, and when there is room again if there is none now.
function window(gate)
  local key = '@window:' .. gate.name
  local used = call('ZCOUNT', key, now - gate.per, '+inf')
  if used < gate.count then return used end
  -- Starts from before the clock went back would otherwise keep it closed until it has caught up.
  for _, start_id in ipairs(call('ZRANGE', key, '(' .. now_text, '+inf', 'BYSCORE', 'LIMIT', '0', '100')) do
    call('ZADD', key, now_text, start_id)
  end
  return used, math.min(call('ZRANGE', key, -gate.count, -gate.count, 'WITHSCORES')[2], now) + gate.per + 1
end

function count_start(gate, start_id)
  local key = '@window:' .. gate.name
  local outdated = call('ZCOUNT', key, '-inf', now - gate.per - 1)
  if outdated > 0 then call('ZREMRANGEBYRANK', key, '0', math.min(outdated, 100) - 1) end
  call('ZADD', key, now_text, start_id)
  expire_at(key, now + gate.per + 1)
end

-- Whether a gate is closed, and when it opens if that is known.
function is_closed(gate)
  local opens = held_until(gate.name)
  if opens then return true, opens end
  if not gate.per then return call('HLEN', '@gate:' .. gate.name) >= gate.count end
  opens = select(2, window(gate))
  return opens ~= nil, opens
end

-- The gate that keeps a job from starting, and when it opens if that is known.
function obstacle(job)
  -- A job that was cut short is claimed for a verdict, not to run.
  if not job.spec or job.crash then return nil end
  if job.wants_key then
    local owner, lapses = key_owner(job.spec.unique.key)
    if owner then return { name = 'key:' .. job.spec.unique.key, count = 1 }, lapses end
  end
  for _, gate in ipairs(job.spec.gates or {}) do
    local closed, opens = is_closed(gate)
    if closed then return gate, opens end
  end
end

function take_gates(job)
  local unique = job.spec.unique
  if unique and unique.until_started then
    release_key(job)
  elseif job.wants_key then
    take_key(job)
  end
  job.wants_key = nil
  if not job.spec.gates then return end
  job.has_gates = true
  local holding = cmsgpack.pack({ lease = job.lease, owner = job.id, since = now })
  for _, gate in ipairs(job.spec.gates) do
    if gate.per then
      job.start_id = job.id .. time[1] .. time[2]
      count_start(gate, job.start_id)
    else
      call('HSET', '@gate:' .. gate.name, job.id, holding)
    end
  end
end

-- Undoes what take_gates did that outlasts a run.
function refund_gates(job)
  local unique = job.spec.unique
  if unique and unique.until_started and not key_owner(unique.key) then take_key(job) end
  for _, gate in ipairs(job.start_id and job.spec.gates or {}) do
    if gate.per and call('ZREM', '@window:' .. gate.name, job.start_id) == 1 then open_stops(gate.name) end
  end
end

function release_gate(name, holder)
  if call('HDEL', '@gate:' .. name, holder) == 0 then return false end
  if call('EXISTS', '@lockers:' .. name, '@waiters:' .. name) > 0 and not hand_over(name) then
    open_stops(name)
  end
  return true
end

function release_gates(job)
  job.has_gates = nil
  for _, gate in ipairs(job.spec.gates) do
    if not gate.per then release_gate(gate.name, job.id) end
  end
end

function holders_of(name)
  local holders = to_table(call('HGETALL', '@gate:' .. name))
  for holder, packed in pairs(holders) do holders[holder] = cmsgpack.unpack(packed) end
  return holders
end

-- It counts the waiters in a thousand lines at most, and sets `is_partial` if there may be more.
function describe_gate(name, opens)
  local waiting, lines_left = call('LLEN', '@lockers:' .. name), 1000
  for _, waiter in ipairs(call('SRANDMEMBER', '@waiters:' .. name, lines_left)) do
    if lines_left == 0 then break end
    for _, line in ipairs(call('ZRANGE', '@stop:' .. waiter .. ' ' .. name, '0', lines_left - 1)) do
      waiting, lines_left = waiting + call('ZCARD', '@line:' .. line), lines_left - 1
      budget = budget - COST_OF_COUNT
    end
  end
  local holders = {}
  for _, holding in pairs(holders_of(name)) do holders[#holders + 1] = holding end
  return cmsgpack.pack({
    name = name, holders = holders, waiting = waiting, opens = opens or nil, is_partial = lines_left == 0,
  })
end
