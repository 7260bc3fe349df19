-- ARGV: queue or `*`, milliseconds or 0 for no end.
-- @once
local queue, span = ARGV[1], tonumber(ARGV[2])
call('HSET', '@paused', queue, span > 0 and now + span or 0)
-- An earlier, longer pause may have put the queue to rest.
for _, name in ipairs(queue == '*' and all_queues() or { queue }) do wake(name) end
return 1
