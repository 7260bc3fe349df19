-- A job is a table; State in records.py describes its fields.

local KEEP = '600000'

local RUNS_KEPT = 20

-- Reads a record's header. A checksum guards the spec, so damage cannot make a script fail.
function from_record(id, record)
  local queue, sealed = string.match(record, '^1 %d+ (%S+) %S+ ([^\n]*)')
  -- The nils reserve room, which is faster than growing the table.
  local job = { id = id, queue = queue, status = nil, lease = nil, attempts = nil, started = nil }
  if sealed and sealed ~= '' then
    local spec = string.sub(sealed, 9)
    if string.sub(redis.sha1hex(spec), 1, 8) == string.sub(sealed, 1, 8) then
      job.spec = cjson.decode(spec)
    else
      job.damaged = true
    end
  end
  return job
end

function to_record(body)
  return '1 ' .. now_text .. ' ' .. body
end

function body_of(record)
  return string.match(record, '^1 %d+ (.*)')
end

-- Most jobs have no spec and run once. Their state is this text, which is cheaper than a table.
function first_run(lease, queue)
  return 'R ' .. lease .. ' ' .. now_text .. ' ' .. queue
end

function open_job(id, record, state)
  if state then
    local lease, started, queue = string.match(state, '^R (%S+) (%d+) (.*)')
    if not lease then return cmsgpack.unpack(state) end
    started = tonumber(started)
    return {
      id = id, queue = queue, status = 'running', lease = lease, attempts = 1, started = started, first_start = started,
    }
  end
  if not record then return nil end
  local job = from_record(id, record)
  job.status = 'ready'
  return job
end

function load_job(id)
  local state = call('HGET', '@states', id)
  return open_job(id, not state and call('HGET', '@jobs', id), state)
end

function save(job)
  local state = cmsgpack.pack(job)
  call('HSET', '@states', job.id, state)
  return state
end

function set_detail(job, field, value)
  job.detail = true
  call('HSET', '@detail:' .. job.id, field, value)
end

function record_run(job, run)
  job.runs = (job.runs or 0) + 1
  set_detail(job, 'run ' .. job.runs, run)
  call('HDEL', '@detail:' .. job.id, 'run ' .. job.runs - RUNS_KEPT)
end

-- The job, if this lease is running it.
function owned_job(id, lease)
  local job = load_job(id)
  if job and job.lease == lease then return job end
end

-- All that is stored about a job, for a person to read.
function describe(id)
  return {
    id,
    call('HGET', '@jobs', id),
    call('HGET', '@states', id),
    call('GET', '@done:' .. id),
    call('HGETALL', '@detail:' .. id),
  }
end
