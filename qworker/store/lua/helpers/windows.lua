-- A window has the starts that count against a rate limit, by their time. A start that costs more
-- than 1 ends with a space and its cost. All that they cost beyond 1 each is the window's excess,
-- which is the negative score of the member ''. So it is never summed anew, and goes with the key.

-- How many starts one look at a window drops.
local MOST_DROPPED = 2000

-- How many it adds up to learn when there is room: in passing, and when that is worth more work.
local FEW_STARTS = 30

local MANY_STARTS = 10000

function cost_of(start_id)
  return tonumber(string.match(start_id, ' (%d+)$') or 1)
end

function with_cost(start_id, gate)
  return gate.cost and start_id .. ' ' .. gate.cost or start_id
end

-- Returns whether they were there.
function remove_starts(key, starts)
  if not starts[1] or call('ZREM', key, unpack(starts)) == 0 then return false end
  local excess = 0
  budget = budget - #starts * COST_OF_START
  for _, start_id in ipairs(starts) do excess = excess + cost_of(start_id) - 1 end
  if excess > 0 and call('ZADD', key, 'INCR', excess, '') + 0 >= 0 then call('ZREM', key, '') end
  return true
end

function drop_outdated(key, per, most)
  return remove_starts(key, call('ZRANGE', key, '0', now - per - 1, 'BYSCORE', 'LIMIT', '0', most))
end

function count_start(gate, start_id)
  local key = '@window:' .. gate.name
  drop_outdated(key, gate.per, '100')
  call('ZADD', key, now_text, with_cost(start_id, gate))
  if gate.cost then call('ZADD', key, 'INCR', 1 - gate.cost, '') end
  expire_at(key, now + gate.per + 1)
end

-- The time of the start with which the oldest ones have cost `units`, or an earlier one.
function time_to_free(key, units, most)
  local first, moment = 1, now
  while first <= most do
    local starts = call('ZRANGE', key, first, 2 * first + 2, 'WITHSCORES')
    budget = budget - #starts / 2 * COST_OF_START
    for i = 1, #starts, 2 do
      units, moment = units - cost_of(starts[i]), starts[i + 1]
      if units <= 0 then return moment end
    end
    first = 2 * first + 3
  end
  return moment
end

-- Whether outdated starts still count in a window's excess, because one look could not drop them all.
function is_overstated(gate)
  local key = '@window:' .. gate.name
  return call('ZSCORE', key, '') and call('ZCOUNT', key, '0', now - gate.per - 1) > 0
end

-- How many units are spent. If the gate's cost does not fit within `most`, also when to look again.
function window(gate, most, is_thorough)
  local key, room = '@window:' .. gate.name, most - (gate.cost or 1)
  local excess = call('ZSCORE', key, '')
  if excess and drop_outdated(key, gate.per, MOST_DROPPED) then excess = call('ZSCORE', key, '') end
  local used = excess and call('ZCARD', key) - 1 - excess or call('ZCOUNT', key, now - gate.per, '+inf')
  if used <= room then return used end
  if excess and is_overstated(gate) then return used, now end
  if room < 0 then return used, math.huge end
  -- Starts from before the clock went back would otherwise keep it closed until it has caught up.
  for _, start_id in ipairs(call('ZRANGE', key, '(' .. now_text, '+inf', 'BYSCORE', 'LIMIT', '0', '100')) do
    call('ZADD', key, now_text, start_id)
  end
  local moment = excess and time_to_free(key, used - room, is_thorough and MANY_STARTS or FEW_STARTS)
    or call('ZRANGE', key, -room - 1, -room - 1, 'WITHSCORES')[2]
  return used, math.max(math.min(moment, now) + gate.per, now) + 1
end
