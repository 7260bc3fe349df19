-- Fires the schedules that a worker has taken, and takes the next that are due.
-- ARGV: the timetable of its code, and a packed list of Firings.
-- Reply: now; how many schedules that timetable has; when to ask again, if ever; and for each that
--   it has taken: a DueSchedule (operations/schedules.py).
local code, taken = ARGV[1], {}
for _, firing in ipairs(cmsgpack.unpack(ARGV[2])) do fire_schedule(firing) end
local next_due = math.min(take_due(code, taken), take_due(RUN_TIME, taken))
if not taken[1] then drop_old_schedules() end
return commit({ now, call('HLEN', '@timetable:' .. code), next_due < math.huge and next_due, taken })
