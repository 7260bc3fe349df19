-- ARGV: queue, or `*` for the pause of all queues; whether to lift every other pause too.
-- Reply: 1 if there was that pause.
-- @once
local queue = ARGV[1]
-- This drops a pause that has ended.
paused_until(queue)
local lifted = ARGV[2] == '1' and call('DEL', '@paused') or call('HDEL', '@paused', queue)
if queue == '*' then wake_all() elseif lifted == 1 then wake(queue) end
return lifted
