-- Adds schedules to a timetable, or replaces those of the same names.
-- ARGV: the ids of the payloads that were sent beside it; the timetable; then the name, timing and
--   job of each schedule.
-- Reply: 0, having changed nothing, if one for the run time has the name of one in the code.
-- @once @grows
local timetable = ARGV[2]
if timetable == RUN_TIME and is_in_code(ARGV[3]) then return 0 end
local refusal = keep_payloads(ARGV[1])
if refusal then return refusal end
for i = 3, #ARGV, 3 do
  local name, timing, body = unpack(ARGV, i, i + 2)
  local old_timing, old_body = read_schedule(timetable, name)
  if old_body then drop_payload(spec_in(old_body)) end
  call('HSET', '@timetable:' .. timetable, name, timing .. '\n' .. body)
  if timing ~= old_timing then call('ZADD', '@due:' .. timetable, '0', name) end
  -- One in the code may have missed a tick during the deploy, and keeps its pause.
  if timing ~= old_timing and timetable == RUN_TIME then
    if not old_timing then forget_past(name) end
    pass_missed_ticks(name)
  end
end
-- Only a worker's asking makes the code's schedules count as being in force.
call('ZADD', '@timetables', 'GT', timetable == RUN_TIME and now or now - 3 * LONGEST_QUIET, timetable)
return 1
