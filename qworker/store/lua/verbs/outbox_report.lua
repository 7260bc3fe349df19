-- Stores what a relay has found, if it has the turn.
-- ARGV: the relay's id; the report; for how long that counts as current; whether it gives up its turn.
if call('HGET', '@outbox', 'relay') ~= ARGV[1] then return end
call('HSET', '@outbox', 'report', ARGV[2], 'report_ends', now + math.min(ARGV[3] + 0, LONGEST_TURN))
if ARGV[4] == '1' then call('HDEL', '@outbox', 'turn_ends') end
