-- ARGV: lease, then queues (`*` for every queue).
-- Reply: the keys that its holder blocks on when idle.
local keys = { '@signal:' .. ARGV[1] }
for i = 2, #ARGV do keys[i] = '@wake:' .. ARGV[i] end
return keys
