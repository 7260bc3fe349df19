-- ARGV: 'restart' or 'rolling', and the host and parent process of the caller.
-- Reply: how many live workers it reached.
-- @once
local flag = math.floor(precise_now * 1000)
call('HSET', '@control', ARGV[1], flag / 1000, ARGV[1] .. '_by', ARGV[2])
local reached = 0
for _, lease in ipairs(call('ZRANGE', '@leases', '0', '-1')) do
  local info, ends = unpack(call('HMGET', '@lease:' .. lease, 'info', 'ends'))
  if info and tonumber(ends) > now then
    signal(lease)
    reached = reached + 1
  elseif ARGV[1] == 'restart' then
    check_age(lease, flag / 1000)
  end
end
return reached
