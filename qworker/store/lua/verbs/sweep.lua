-- Does a share of one sweep (helpers/sweeps.lua).
-- Reply: whether more is left.
local subject, cursor = unpack(call('HMGET', '@control', 'sweep', 'sweep_at'))
if not subject then subject, cursor = call('SPOP', '@sweeps'), '0' end
if not subject then return 0 end
cursor = sweep_share(subject, cursor)
if cursor then
  call('HSET', '@control', 'sweep', subject, 'sweep_at', cursor)
  return 1
end
call('HDEL', '@control', 'sweep', 'sweep_at')
return call('EXISTS', '@sweeps')
