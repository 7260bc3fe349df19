-- ARGV: timetable, then names.
-- Reply: for each schedule its name, timing and record, the last tick that has fired, its packed
--   notes, and the status of its latest job if that has not gone.
local timetable, rows = ARGV[1], {}
for i, name in ipairs({ unpack(ARGV, 2) }) do
  local timing, body = read_schedule(timetable, name)
  local notes = notes_of(name)
  local job = notes.queued and load_job(notes.queued.job)
  local _, fired = ticks_of(name)
  rows[i] = { name, timing or false, body and to_record(body) or false, fired, cmsgpack.pack(notes), job and visible_status(job) or false }
end
return rows
