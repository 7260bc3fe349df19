-- Fires a schedule's tick unless someone has. With no job, only notes that the schedule exists.
-- ARGV: the id of a payload that was sent beside it; schedule; how far ahead of the clock its
--   last tick may be, before that counts as a clock that has been put back; tick, job id, job body.
-- Reply: the schedule's last tick (for a new one, now).
-- @once
local payload, name, slack, tick, id, body = unpack(ARGV, 1, 6)
local entry = call('HGET', '@schedules', name)
local last, fired_at = now, false
if entry then last, fired_at = cmsgpack.unpack(entry) end
if last > now + slack then last = now end
if id and last < tonumber(tick) and tonumber(tick) <= now then
  local refusal = keep_payloads(payload)
  if refusal then return refusal end
  last, fired_at = tonumber(tick), tonumber(tick)
  admit_new(id, body)
end
call('HSET', '@schedules', name, cmsgpack.pack(last, fired_at, now))

-- Schedules that no worker has known for a long time have left the code.
local FORGET_AFTER = 400 * 86400000
local other = call('HRANDFIELD', '@schedules', '1', 'WITHVALUES')
if select(3, cmsgpack.unpack(other[2])) < now - FORGET_AFTER then call('HDEL', '@schedules', other[1]) end
return last
