-- A job is a table, which is stored as its state. State in format/states.py describes its fields.

local KEEP = '600000'

local RUNS_KEPT = 20

-- The state of a bare job's first run, which is far cheaper than a packed table. A job is bare
-- if it has no spec and nothing has happened to it, as is true of most.
function short_state(job)
  return 'R ' .. job.lease .. ' ' .. now_text .. ' ' .. job.queue
end

function read_state(id, state)
  local lease, started, queue = string.match(state, '^R ([^ ]+) ([^ ]+) (.*)')
  if not lease then return cmsgpack.unpack(state) end
  started = started + 0
  return {
    id = id, queue = queue, status = 'running', lease = lease, attempts = 1, started = started, first_start = started,
  }
end

-- A job without a state is ready, and has never run.
function open_job(id, record, state)
  if state then return read_state(id, state) end
  if not record then return nil end
  local job = from_record(id, record)
  job.status = 'ready'
  return job
end

function record_of(id)
  return paid_for(call('HGET', '@jobs', id))
end

function load_job(id)
  local state = call('HGET', '@states', id)
  return open_job(id, not state and record_of(id), state)
end

function visible_status(job)
  return job.status == 'delayed' and job.since <= now and 'ready' or job.status
end

function save(job)
  call('HSET', '@states', job.id, cmsgpack.pack(job))
end

function set_detail(job, field, value)
  job.detail = true
  call('HSET', '@detail:' .. job.id, field, value)
end

function record_run(job, run)
  job.runs, job.settled_at = (job.runs or 0) + 1, now
  set_detail(job, 'run ' .. job.runs, run)
  call('HDEL', '@detail:' .. job.id, 'run ' .. job.runs - RUNS_KEPT)
  if job.has_output then call('HDEL', '@output:' .. job.id, job.runs - RUNS_KEPT) end
end

-- The last lines of the run that is recorded next.
function keep_output(job, output)
  job.has_output = true
  call('HSET', '@output:' .. job.id, (job.runs or 0) + 1, output)
end

-- Undoes what `start` counted, for a job that was claimed and never began.
function refund(job)
  job.attempts, job.started = job.attempts - 1, nil
  if not job.runs then job.first_start = nil end
  if job.spec then refund_gates(job) end
end

-- What a running job should do next: an Advice (operations/jobs.py).
function advice_for(job)
  if job.cancelled then return 'cancel' end
  return call('HGET', '@lease:' .. job.lease, 'outdated') and 'restart' or 'ok'
end

-- The job, if this lease is running it.
function owned_job(id, lease)
  local job = load_job(id)
  if job and job.lease == lease then return job end
end
