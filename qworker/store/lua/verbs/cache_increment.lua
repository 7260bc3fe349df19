-- ARGV: key, amount, ttl for a new counter or 0 for none.
-- Reply: the new value as text, or nothing if the key holds no 64-bit integer.
-- @once @grows
local key = '@cache:' .. ARGV[1]
if not select(2, cached_value(ARGV[1])) then store_value(ARGV[1], '0', tonumber(ARGV[3]), 0) end
if type(redis.pcall('HINCRBY', key, 'value', ARGV[2])) == 'table' then return '' end
outdate_computation(ARGV[1])
return call('HGET', key, 'value')
