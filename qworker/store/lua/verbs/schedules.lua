-- Describes schedules, by their names or else a page of a timetable's.
-- ARGV: timetable, a scan cursor; or timetable, nothing, and then names.
-- Reply: the next cursor, and for each schedule its name, timing and record, the last tick that
--   has fired, its packed notes, and the status of its latest job if that has not gone.
local timetable, cursor, names, rows = ARGV[1], '0', { unpack(ARGV, 3) }, {}
if ARGV[2] ~= '' then
  local page = call('ZSCAN', '@due:' .. timetable, ARGV[2], 'COUNT', '100')
  cursor = page[1]
  for i = 1, #page[2], 2 do names[#names + 1] = page[2][i] end
end
for i, name in ipairs(names) do
  local timing, body = read_schedule(timetable, name)
  local notes = notes_of(name)
  local job = notes.queued and load_job(notes.queued.job)
  local _, fired = ticks_of(name)
  rows[i] = { name, timing or false, body and to_record(body) or false, fired, cmsgpack.pack(notes), job and visible_status(job) or false }
end
return { cursor, rows }
