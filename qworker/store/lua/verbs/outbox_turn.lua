-- Takes or keeps the turn to relay, which one runner has at a time.
-- ARGV: the relay's id; for how long; whether it has given up on a request that may yet arrive.
-- Reply: the fence; or nothing, if another relay has the turn.
local relay, term, is_in_doubt = ARGV[1], math.min(ARGV[2] + 0, LONGEST_TURN), ARGV[3] == '1'
local holder, ends, fence = unpack(call('HMGET', '@outbox', 'relay', 'turn_ends', 'fence'))
if holder ~= relay and is_yet_to_come(ends) then return nil end
call('HSET', '@outbox', 'relay', relay, 'turn_ends', now + term)
return (holder ~= relay or is_in_doubt) and move_fence() or fence
