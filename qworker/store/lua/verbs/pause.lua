-- ARGV: queue or `*`, milliseconds or 0 for no end.
-- @once
local queue, span = ARGV[1], tonumber(ARGV[2])
-- An earlier, longer pause may have put the queue to rest.
if queue == '*' then wake_all() else wake(queue) end
call('HSET', '@paused', queue, span > 0 and now + span or 0)
-- Workers recall what their runners have claimed ahead.
call('HINCRBY', '@control', 'pauses', '1')
for _, lease in ipairs(call('ZRANGE', '@leases', '0', '-1')) do
  if call('HEXISTS', '@lease:' .. lease, 'info') == 1 then signal(lease) end
end
return 1
