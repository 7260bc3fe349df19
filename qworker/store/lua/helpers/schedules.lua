-- A timetable is a set of schedules (format/schedules.py): those of one version of the code, or
-- those that were put at run time. Each has its own index by due time. What has happened to a
-- schedule is stored under its name alone, so old and new code cannot both fire one tick.

local RUN_TIME = '-'

-- A timetable that no worker has asked about for this long has left the code.
local TIMETABLE_KEEP = 86400000

-- So has a schedule that has not been looked at for this long, which is over a year.
local SCHEDULE_KEEP = 34560000000

-- Returns the schedule's timing, and the body of its job.
function read_schedule(timetable, name)
  return string.match(paid_for(call('HGET', '@timetable:' .. timetable, name)) or '', '^([^\n]*)\n(.*)')
end

-- Returns whether there was one.
function remove_schedule(timetable, name)
  local _, body = read_schedule(timetable, name)
  if body then drop_payload(spec_in(body)) end
  call('ZREM', '@due:' .. timetable, name)
  return call('HDEL', '@timetable:' .. timetable, name) == 1
end

-- Returns the time up to which its ticks are done with, the last tick that has fired, and the
-- timing with which a worker last looked at it.
function ticks_of(name)
  local entry = call('HGET', '@schedules', name)
  if not entry then return now, false end
  local done, fired, _, timing = cmsgpack.unpack(entry)
  return done, fired, timing
end

function save_ticks(name, done, fired, timing)
  call('HSET', '@schedules', name, cmsgpack.pack(done, fired, now, timing or false))
end

-- Its next tick is the first after now.
function pass_missed_ticks(name)
  local done, fired = ticks_of(name)
  save_ticks(name, math.max(done, now), fired)
end

-- Whether it is paused, and its latest runs: ScheduleNotes in format/schedules.py.
function notes_of(name)
  local notes = call('HGET', '@schedule_notes', name)
  return notes and cmsgpack.unpack(notes) or { is_paused = false }
end

function save_notes(name, notes)
  call('HSET', '@schedule_notes', name, cmsgpack.pack(notes))
end

function forget_past(name)
  call('HDEL', '@schedules', name)
  call('HDEL', '@schedule_notes', name)
end

-- Returns the id of the job that made this one a duplicate, if any.
function queue_run(name, notes, id, body)
  local record = to_record(body)
  local job = from_record(id, record)
  if job.spec then share_payload(job.spec) end
  local original = admit(job, record)
  -- A debounced job gives its arguments to the one that waits, and so is not skipped.
  notes.queued = { job = original or id, at = now, is_duplicate = original and not job.spec.unique.wait or nil }
  notes.since = math.min(notes.since or now, now)
  save_notes(name, notes)
  return original
end

function note_run_ended(name, id, status)
  local notes = notes_of(name)
  -- Its schedule has been forgotten, though another may have that name by now.
  if (notes.since or math.huge) > (dispatched_at(record_of(id)) or 0) then return end
  local failure = status == 'failed' and failure_of(id)
  notes.ended = { job = id, at = now, status = status, failure = failure or nil }
  -- An earlier run may end after the latest.
  if notes.queued.job == id then notes.queued.status = status end
  save_notes(name, notes)
end

local live_timetables = nil

-- Whether workers have the schedule in their code at present.
function is_in_code(name)
  local since, till = now - 2 * LONGEST_QUIET, now + LONGEST_QUIET
  live_timetables = live_timetables or call('ZRANGE', '@timetables', since, till, 'BYSCORE', 'LIMIT', '0', '100')
  for _, timetable in ipairs(live_timetables) do
    if timetable ~= RUN_TIME and call('HEXISTS', '@timetable:' .. timetable, name) == 1 then return true end
  end
end

-- Does a share of deleting what has left the code.
function drop_old_schedules()
  local timetable, seen = first_of('@timetables')
  if timetable and timetable ~= RUN_TIME and seen < now - TIMETABLE_KEEP then
    for _, name in ipairs(call('HRANDFIELD', '@timetable:' .. timetable, '50')) do remove_schedule(timetable, name) end
    if call('EXISTS', '@timetable:' .. timetable) == 0 then call('ZREM', '@timetables', timetable) end
  end
  local name, entry = unpack(call('HRANDFIELD', '@schedules', '1', 'WITHVALUES'))
  local is_old = name and select(3, cmsgpack.unpack(entry)) < now - SCHEDULE_KEEP
  if is_old and call('HEXISTS', '@timetable:' .. RUN_TIME, name) == 0 then forget_past(name) end
end
