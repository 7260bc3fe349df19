-- Stores a computed value, unless it was outdated meanwhile, and wakes those who wait for it.
-- ARGV: holder, key, value, ttl, stale.
-- @once @grows
local key = ARGV[2]
local holding = holders_of('cache:' .. key)[ARGV[1]]
local cleared = tonumber(call('HGET', '@control', 'cache_cleared') or 0)
if not holding or holding.outdated or holding.token < cleared then return 0 end
store_value(key, ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]))
for _, locker in ipairs(call('LRANGE', '@lockers:cache:' .. key, '0', '999')) do
  signal(string.match(locker, '^%S+'))
end
return 1
