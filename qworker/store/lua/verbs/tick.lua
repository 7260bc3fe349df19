-- Fires a schedule's tick unless someone has. With no job, only notes that the schedule exists.
-- ARGV: schedule, tick, job id, job body.
-- Reply: whether it fired, and the schedule's last tick (for a new one, now).
-- @once
local entry = call('HGET', '@schedules', ARGV[1])
local last, fired_at = now, false
if entry then last, fired_at = cmsgpack.unpack(entry) end
local fires = ARGV[3] and tonumber(ARGV[2]) > last
if fires then
  last, fired_at = tonumber(ARGV[2]), tonumber(ARGV[2])
  admit_new(ARGV[3], ARGV[4])
end
call('HSET', '@schedules', ARGV[1], cmsgpack.pack(last, fired_at, now))

-- Schedules that no worker has known for a long time have left the code.
local FORGET_AFTER = 400 * 86400000
local other = call('HRANDFIELD', '@schedules', '1', 'WITHVALUES')
if select(3, cmsgpack.unpack(other[2])) < now - FORGET_AFTER then call('HDEL', '@schedules', other[1]) end
return { fires and 1 or 0, last }
