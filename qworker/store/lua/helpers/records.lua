-- A record is a job as it was dispatched (format/records.py). Its body is all that follows the time.

-- The only parser of a record's header. Returns the time of dispatch, the queue, the job's name,
-- its sealed spec and where it ends; or nothing, if the record is damaged or from a later release.
function read_header(record)
  return string.match(record or '', '^1 (%d+) (%S+) (%S+) ([^\n]*)()')
end

function to_record(body, dispatched)
  return '1 ' .. (dispatched or now_text) .. ' ' .. body
end

function body_of(record)
  local dispatched = read_header(record)
  return dispatched and string.sub(record, #'1 ' + #dispatched + #' ' + 1)
end

function name_of(record)
  local _, _, name = read_header(record)
  return name and (string.gsub(name, '^%+', '')) or '?'
end

function dispatched_at(record)
  return tonumber(read_header(record) or nil)
end

-- A spec is sealed with a checksum, so that damage cannot make a script fail.
function seal(spec)
  return string.sub(redis.sha1hex(spec), 1, 8) .. spec
end

-- The job that a record describes, before anything has happened to it; its name as the header
-- has it; and where that header ends.
function from_record(id, record)
  local _, queue, name, sealed, ends = read_header(record)
  -- The nils reserve room, which is faster than growing the table.
  local job = { id = id, queue = queue, status = nil, lease = nil, attempts = nil, started = nil }
  if sealed and sealed ~= '' then
    local spec = string.sub(sealed, 9)
    if seal(spec) == sealed then job.spec = cjson.decode(spec) else job.damaged = true end
  end
  return job, name, ends
end

function spec_in(body)
  return from_record('', to_record(body)).spec
end

-- A new record with the name and arguments of `record`, and if given, another spec.
function copy_record(record, queue, spec)
  local _, _, name, sealed = read_header(record)
  if not name then return nil end
  local rest = string.sub(record, string.find(record, '\n', 1, true) or #record + 1)
  return to_record(queue .. ' ' .. name .. ' ' .. (spec and seal(cjson.encode(spec)) or sealed) .. rest)
end
