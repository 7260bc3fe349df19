-- ARGV: offset, limit.
-- Reply: ids of batches, newest first.
local ids = call('ZRANGE', '@batches', ARGV[1], ARGV[1] + ARGV[2] - 1, 'REV')
for i, key in ipairs(ids) do ids[i] = string.sub(key, #'@flow:' + 1) end
return ids
