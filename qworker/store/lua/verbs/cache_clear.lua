-- ARGV: scan cursor.
-- Reply: the next cursor, and how many values were deleted.
-- @once
if ARGV[1] == '0' then call('HSET', '@control', 'cache_cleared', next_token()) end
local page = call('SCAN', ARGV[1], 'MATCH', '@cache:*', 'COUNT', '1000')
return { page[1], page[2][1] and call('UNLINK', unpack(page[2])) or 0 }
