-- Begins a new generation. Its name is the time, but workers only ask whether it has changed.
-- ARGV: 'restart' or 'rolling', and the host and parent process of the caller.
-- Reply: how many live workers it reached.
-- @once
call('HSET', '@control', ARGV[1], math.floor(precise_now * 1000) / 1000, ARGV[1] .. '_by', ARGV[2])
local reached = 0
for _, lease in ipairs(call('ZRANGE', '@leases', '0', '-1')) do
  local info, ends, worker = unpack(call('HMGET', '@lease:' .. lease, 'info', 'ends', 'worker'))
  if info then
    signal(lease)
    if tonumber(ends) > now then reached = reached + 1 end
  elseif worker and ARGV[1] == 'restart' then
    call('HSET', '@lease:' .. lease, 'outdated', '1')
  end
end
return reached
