-- ARGV: queue, or `*` to lift every pause.
-- Reply: 1 if the queue is still under a pause of all queues.
-- @once
local queue = ARGV[1]
if queue == '*' then
  wake_all()
  call('DEL', '@paused')
elseif call('HDEL', '@paused', queue) == 1 then
  wake(queue)
end
return paused_until(queue) and 1 or 0
