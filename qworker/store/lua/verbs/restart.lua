-- ARGV: 'restart' or 'rolling', and the host and parent process of the caller.
-- Reply: the flag's time in microseconds, and how many live workers it reached.
-- @once
local flag = math.floor(precise_now * 1000)
call('HSET', '@control', ARGV[1], flag / 1000, ARGV[1] .. '_by', ARGV[2])
local reached = 0
for _, lease in ipairs(call('ZRANGE', '@leases', now_text, '+inf', 'BYSCORE')) do
  if call('HEXISTS', '@lease:' .. lease, 'info') == 1 then
    signal(lease)
    reached = reached + 1
  end
end
return { flag, reached }
