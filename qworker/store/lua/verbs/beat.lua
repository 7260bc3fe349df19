-- A worker's one periodic call: closes, opens and renews its runners' leases, and its own.
-- ARGV: a packed Beat, and the worker's description of itself.
-- Reply: a packed Pulse.
local beat = cmsgpack.unpack(ARGV[1])
local worker = '@lease:' .. beat.worker
local restart, rolling = unpack(call('HMGET', '@control', 'restart', 'rolling'))
for _, ending in ipairs(beat.close or {}) do close_lease(ending.lease, ending) end
for _, lease in ipairs(beat.open or {}) do
  call('HSET', '@lease:' .. lease, 'worker', beat.worker, 'born', beat.born, 'seen', now_text)
  extend_lease(lease, beat.term)
  check_age(lease, tonumber(restart or 0))
end
local lost = {}
for _, lease in ipairs(beat.renew or {}) do
  -- Fewer exchanges than were answered: Redis has lost a claim, and may hand that job out again.
  local answered = beat.exchanges and beat.exchanges[lease] or 0
  local is_behind = tonumber(call('HGET', '@lease:' .. lease, 'number') or 0) < answered
  if is_behind or not renew_lease(lease) then lost[#lost + 1] = lease end
end
if beat.leaving then
  close_lease(beat.worker, {})
else
  call('HSET', worker, 'info', ARGV[2])
  if beat.quota then call('HSETNX', worker, 'quota', beat.quota) end
  extend_lease(beat.worker, beat.term)
end
-- A runner that died may have taken a wake-up marker with it.
if beat.close and beat.close[1] then
  for _, queue in ipairs(call('ZRANGE', '@active', '0', '99')) do wake(queue, math.huge) end
end

local oldest
if beat.backlog_of then
  local queues = beat.backlog_of
  if not queues[1] then queues = call('ZRANGE', '@active', '-inf', now_text .. '999', 'BYSCORE', 'LIMIT', '0', '100') end
  for _, queue in ipairs(queues) do
    local _, due = first_of('@delayed:' .. queue)
    if not paused_until(queue) then oldest = math.min(oldest or now, oldest_ready(queue) or now, due or now) end
  end
end
return commit(cmsgpack.pack({
  now = precise_now,
  lost = lost,
  restart = tonumber(restart or 0),
  rolling = tonumber(rolling or 0),
  cancels = call('SRANDMEMBER', '@cancels', '1000'),
  backlog = now - (oldest or now),
  quota = tonumber(call('HGET', worker, 'quota') or ''),
}))
