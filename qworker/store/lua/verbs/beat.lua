-- A worker's one periodic call: closes, opens and renews its runners' leases, and its own.
-- ARGV: a packed Beat, and the worker's description of itself.
-- Reply: a packed Pulse.
local beat = cmsgpack.unpack(ARGV[1])
local worker = '@lease:' .. beat.worker
local restart, rolling, pauses = unpack(call('HMGET', '@control', 'restart', 'rolling', 'pauses'))
local is_closing = false
for _, ending in ipairs(beat.close or {}) do
  -- A runner that Redis has lost some exchanges of may have begun any job that it seems to hold.
  if is_behind(ending.lease, ending.exchanges) then ending.begun = nil end
  is_closing = select(2, close_lease(ending.lease, ending)) or is_closing
end
for _, lease in ipairs(beat.open or {}) do
  local key = '@lease:' .. lease
  call('HSET', key, 'worker', beat.worker, 'seen', now_text, 'tries', beat.tries or 1)
  if restart and restart ~= beat.restart then call('HSET', key, 'outdated', '1') end
  extend_lease(lease, beat.term)
end
local lost = {}
for _, lease in ipairs(beat.renew or {}) do
  -- Redis may have lost a claim, and would then hand that job out again.
  if is_behind(lease, beat.exchanges and beat.exchanges[lease]) or not renew_lease(lease) then
    lost[#lost + 1] = lease
  end
end
if beat.leaving then
  close_lease(beat.worker, {})
else
  if call('HSET', worker, 'info', ARGV[2]) == 1 then wake_postdated() end
  call('HSET', worker, 'isolates', beat.isolates and '1' or '')
  if beat.quota then call('HSETNX', worker, 'quota', beat.quota) end
  extend_lease(beat.worker, beat.term)
end
-- A runner that died may have taken a wake-up marker with it.
if beat.close and beat.close[1] then
  for _, queue in ipairs(call('ZRANGE', '@active', '0', '99')) do wake(queue, math.huge) end
end
return commit(cmsgpack.pack({
  now = precise_now,
  lost = lost,
  is_closing = is_closing,
  restart = restart or '',
  rolling = rolling or '',
  pauses = pauses or '',
  cancels = call('SRANDMEMBER', '@cancels', '1000'),
  backlog = beat.backlog_of and longest_wait(beat.backlog_of) or 0,
  quota = tonumber(call('HGET', worker, 'quota') or ''),
}))
