-- Queues a schedule's job now, paused or not. Its ticks stay as they are.
-- ARGV: timetable, name, the job's id.
-- Reply: that id, or else that of the job which has its unique key; nothing if there is no such schedule.
-- @once @grows
local timetable, name, id = unpack(ARGV, 1, 3)
local _, body = read_schedule(timetable, name)
return commit(body and (queue_run(name, notes_of(name), id, body) or id) or false)
