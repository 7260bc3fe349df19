-- A stop (lines.lua) that may have room is open. It is then marked in the lane of its first job,
-- where a claim finds it. A mark that has gone out of date costs only a look.

-- A gate that opens marks the stops of this many queues at once, and leaves the rest to a sweep.
local MOST_OPENED = 20

function stop_key(queue, stop, lane)
  return '@stop:' .. queue .. ' ' .. stop .. lane
end

-- The name of a stop's gate, and its count.
function gate_at(stop)
  local size, name = string.match(stop, '^(%d+) (.*)')
  return name, size
end

-- The queue and the stop that an entry of a gate's `waiters` stands for.
function read_waiter(waiter, name)
  local queue, size = string.match(waiter, '^(%S+) (%d+)')
  return queue, size .. ' ' .. name
end

function has_stop(queue, stop)
  return call('EXISTS', stop_key(queue, stop, ''), '@priorities:' .. queue .. ' ' .. stop) > 0
end

-- An override names only the key, and has to find the rate limits at which jobs wait.
function index_rate(gate)
  if gate.per then call('SADD', '@rates:' .. select(2, scope_of(gate.name)), gate.name) end
end

function add_stop(queue, gate)
  if call('SADD', '@waiters:' .. gate.name, queue .. ' ' .. gate.count) == 0 then return end
  if gate.per then index_rate(gate) else set_place(queue, stop_of(gate), precise_now) end
end

function remove_stop(queue, stop, lane)
  local name, size = gate_at(stop)
  call('SREM', '@waiters:' .. name, queue .. ' ' .. size)
  if string.sub(name, 1, 5) == 'rate:' and call('EXISTS', '@waiters:' .. name) == 0 then
    call('SREM', '@rates:' .. select(2, scope_of(name)), name)
  end
  call('HDEL', '@served', queue, queue .. ' ' .. stop)
  close_stop(queue, stop, lane)
  call('ZREM', '@reopen:' .. queue, stop)
end

-- The lane that is next at a stop, its first line and that line's order. Also whether turns are
-- kept there; if so, no line means only that the budget has run out.
function first_at_stop(queue, stop)
  while true do
    local lane = lane_in_turn(queue, stop)
    local line, order = first_of(stop_key(queue, stop, lane or ''))
    if line or not lane or budget <= 0 then return lane or '', line, order, lane ~= nil end
    leave_turns(queue .. ' ' .. stop, lane)
    budget = budget - COST_OF_LOOK
  end
end

-- Keeps a stop's marks true to the lines that wait at it, after a change in one lane.
function refresh_stop(queue, stop, lane)
  local line, order = first_of(stop_key(queue, stop, lane))
  if line then return call('ZADD', '@open:' .. queue .. lane, 'XX', order, stop) end
  local _, other, _, has_turns = first_at_stop(queue, stop)
  if not (other or has_turns) then remove_stop(queue, stop, lane) end
end

function mark_stop(queue, stop)
  local lane, line, order, has_turns = first_at_stop(queue, stop)
  if not (line or has_turns) then return remove_stop(queue, stop, lane) end
  call('ZADD', '@open:' .. queue .. lane, order or '0', stop)
  if lane ~= '' then join_turns(queue, lane) end
end

function open_stop(queue, stop)
  call('ZADD', '@opened:' .. queue, 'NX', now_text, stop)
  mark_stop(queue, stop)
end

function close_stop(queue, stop, lane, opens)
  call('ZREM', '@open:' .. queue .. lane, stop)
  call('ZREM', '@opened:' .. queue, stop)
  if opens then call('ZADD', '@reopen:' .. queue, opens, stop) end
end

function note_served(queue)
  if call('EXISTS', '@opened:' .. queue) == 1 then call('HSET', '@served', queue, precise_now) end
end

-- A gate wakes all its queues for the same millisecond, and the first by name would always win.
-- So each is put off by under 1,000 microseconds: the more, the sooner after its last blocked job.
function handicap(queue)
  local served = call('HGET', '@served', queue)
  if not served then return 0 end
  return math.max(999 - math.floor(35 * math.log(1 + math.abs(precise_now - served) * 1000)), 0)
end

function open_waiters(name, waiters)
  for _, waiter in ipairs(waiters) do
    local queue, stop = read_waiter(waiter, name)
    open_stop(queue, stop)
    wake(queue, now + handicap(queue) / 1000)
  end
  budget = budget - #waiters * COST_OF_LOOK
end

-- The mark stays until a claim finds the gate full: waking one waiter would lose wake-ups.
function open_stops(name)
  local most = budget > 0 and MOST_OPENED or 3
  local waiters = call('SRANDMEMBER', '@waiters:' .. name, most)
  if #waiters == most then call('SADD', '@sweeps', name) end
  open_waiters(name, waiters)
end

function reopen_due(queue)
  local key = '@reopen:' .. queue
  for _, stop in ipairs(call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '250')) do
    call('ZREM', key, stop)
    open_stop(queue, stop)
    budget = budget - COST_OF_LOOK
  end
end
