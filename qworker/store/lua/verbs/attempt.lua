-- Spends one start of a rate limit, if it has room.
-- ARGV: the gate as JSON, a token.
-- Reply: allowed, how many remain, milliseconds until there is room.
-- @once
local gate = cjson.decode(ARGV[1])
-- An app may use limits and run no worker.
delete_expired(2)
local used, opens = window(gate)
opens = math.max(opens or 0, held_until(gate.name) or 0)
if opens > 0 then return { 0, 0, opens - now } end
count_start(gate, ARGV[2])
return { 1, gate.count - used - 1, 0 }
