-- ARGV: key.
-- Reply: 1 if there was a value.
-- @once
outdate_computation(ARGV[1])
return call('DEL', '@cache:' .. ARGV[1])
