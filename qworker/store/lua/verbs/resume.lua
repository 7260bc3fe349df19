-- ARGV: queue, or `*` to lift every pause.
-- Reply: 1 if the queue is still under a pause of all queues.
-- @once
local queue = ARGV[1]
if queue == '*' then call('DEL', '@paused') else call('HDEL', '@paused', queue) end
for _, name in ipairs(all_queues()) do
  if queue == '*' or queue == name then wake(name) end
end
return paused_until(queue) and 1 or 0
