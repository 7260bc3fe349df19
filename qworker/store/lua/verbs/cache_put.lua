-- ARGV: key, value, ttl or 0 for none.
-- @once @grows
outdate_computation(ARGV[1])
store_value(ARGV[1], ARGV[2], tonumber(ARGV[3]), 0)
return 1
