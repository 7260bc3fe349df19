-- ARGV: a listener's token.
-- Reply: the ids of jobs and workflows whose end was signalled to it, up to a thousand.
-- @once
local key = '@signal:' .. ARGV[1]
local ids = call('ZRANGE', key, '0', '999')
if ids[1] then call('ZREM', key, unpack(ids)) end
return ids
