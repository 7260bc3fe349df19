-- Spends the cost of one start, if its rate limit has room.
-- ARGV: the gate as JSON, a token.
-- Reply: allowed, how many units remain, milliseconds until there is room;
--   or nothing, if it must be asked again.
-- @once
local gate = cjson.decode(ARGV[1])
-- An app may use limits and run no worker.
delete_expired(2)
local most, ends = override_of(gate)
most = most or gate.count
local used, opens = window(gate, most, true)
if is_overstated(gate) then return nil end
-- An override that is too low for it may have no end.
if opens then opens = math.min(opens, ends or math.huge, now + gate.per + 1) end
local hold_ends = held_until(gate.name)
opens = math.max(opens or 0, hold_ends or 0)
if opens > 0 then return { 0, hold_ends and 0 or math.max(most - used, 0), opens - now } end
count_start(gate, ARGV[2])
return { 1, most - used - (gate.cost or 1), 0 }
