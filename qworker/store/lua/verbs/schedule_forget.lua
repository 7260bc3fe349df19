-- ARGV: the name of a schedule that was put at run time.
-- Reply: 1 if there was one.
-- @once
local name = ARGV[1]
if not remove_schedule(RUN_TIME, name) then return 0 end
if not is_in_code(name) then forget_past(name) end
if call('EXISTS', '@timetable:' .. RUN_TIME) == 0 then call('ZREM', '@timetables', RUN_TIME) end
return 1
