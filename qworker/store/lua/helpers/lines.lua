-- Blocked jobs with the same queue, lane and gates form a line, and a line waits at a stop: one
-- closed gate, with the count that makes it full. Lines move between stops whole, so the
-- work to start a job does not grow with the backlog. At a stop, lanes take turns (turns.lua), and
-- within a lane the line with the oldest job is first.

function stop_of(gate)
  return gate.count .. ' ' .. gate.name
end

function line_of(job)
  local parts = { job.queue .. lane_of(job), job.wants_key and job.id or '' }
  for _, gate in ipairs(job.spec.gates or {}) do parts[#parts + 1] = stop_of(gate) end
  return string.sub(redis.sha1hex(cmsgpack.pack(parts)), 1, 20)
end

function first_in_line(line)
  return load_job((first_of('@line:' .. line)))
end

-- Files the job's line under its first job's order: at `gate`, or else where it is.
-- Returns the stop at which it was.
function seat(job, gate)
  local queue, line, lane = job.queue, job.line, lane_of(job)
  local old = call('HGET', '@lines', line)
  local head, order = first_of('@line:' .. line)
  local stop = head and (gate and stop_of(gate) or old)
  if old and old ~= stop then
    call('HDEL', '@lines', line)
    call('ZREM', stop_key(queue, old, lane), line)
    refresh_stop(queue, old, lane)
  end
  if not stop then return old end
  if old ~= stop then
    call('HSET', '@lines', line, stop)
    add_stop(queue, gate)
    if lane ~= '' then join_turns(queue .. ' ' .. stop, lane, weight_of(job)) end
  end
  if call('ZADD', stop_key(queue, stop, lane), 'CH', order, line) == 1 then refresh_stop(queue, stop, lane) end
  return old
end

-- Brings the job's line to a gate, where it may or may not be first. `opens` is when there is
-- room for this job, if that is known.
function bring_line(job, gate, opens)
  seat(job, gate)
  budget = budget - COST_OF_LOOK
  local stop = stop_of(gate)
  if opens == now then return open_stop(job.queue, stop) end
  save_up(job, gate, opens)
  if opens then call('ZADD', '@reopen:' .. job.queue, 'LT', opens, stop) end
end

function add_to_line(job)
  job.status, job.line, job.is_next = 'blocked', line_of(job), nil
  job.order, job.blocked_at = job.order or next_order(), now
  save(job)
  call('ZADD', '@line:' .. job.line, job.order, job.id)
  call('ZADD', '@blocked:' .. job.queue, job.order, job.id)
end

function park(job, gate, opens)
  add_to_line(job)
  if call('HEXISTS', '@lines', job.line) == 0 then bring_line(job, gate, opens) end
end

-- Returns the stop at which it waited.
function unpark(job)
  call('ZREM', '@line:' .. job.line, job.id)
  call('ZREM', '@blocked:' .. job.queue, job.id)
  local stop = seat(job)
  job.line, job.order, job.blocked_at = nil, nil, nil
  stop_saving(job)
  return stop
end

-- For a job that goes without starting. The one behind it may cost less, or be of another lane.
function leave_line(job)
  local was_first = first_of('@line:' .. job.line) == job.id
  local stop = unpark(job)
  if was_first and has_stop(job.queue, stop) then
    open_stop(job.queue, stop)
    wake(job.queue)
  end
end

-- Puts an interrupted job ahead of the jobs that waited for its gates. Returns whether any did.
function rejoin_line(job)
  local stop = job.spec and job.spec.gates and call('HGET', '@lines', line_of(job))
  if not stop then return false end
  job.order = select(2, first_of('@line:' .. line_of(job))) - 1
  add_to_line(job)
  seat(job)
  open_stops(gate_at(stop))
  return true
end
