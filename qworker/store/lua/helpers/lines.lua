-- Blocked jobs with the same queue and gates form a line, and a line waits at a stop: one
-- closed gate, with the count that makes it full. Lines move between stops whole, so the
-- work to start a job does not grow with the backlog.

-- A gate that opens marks the stops of this many queues at once, and leaves the rest to a sweep.
local MOST_OPENED = 20

function stop_key(queue, stop)
  return '@stop:' .. queue .. ' ' .. stop
end

function stop_of(gate)
  return gate.count .. ' ' .. gate.name
end

function line_of(job)
  local parts = { job.queue, job.wants_key and job.id or '' }
  for _, gate in ipairs(job.spec.gates or {}) do parts[#parts + 1] = stop_of(gate) end
  return string.sub(redis.sha1hex(cmsgpack.pack(parts)), 1, 20)
end

-- Keeps a stop's marks true to the lines that wait at it.
function refresh_stop(queue, stop)
  local line, order = first_of(stop_key(queue, stop))
  if line then return call('ZADD', '@open:' .. queue, 'XX', order, stop) end
  local size, name = string.match(stop, '^(%d+) (.*)')
  call('SREM', '@waiters:' .. name, queue .. ' ' .. size)
  call('ZREM', '@open:' .. queue, stop)
  call('ZREM', '@reopen:' .. queue, stop)
end

-- Seating files a line under its first job's order: at `gate`, or else where it is.
function seat(queue, line, gate)
  local old = call('HGET', '@lines', line)
  local head, order = first_of('@line:' .. line)
  local stop = head and (gate and stop_of(gate) or old)
  if old and old ~= stop then
    call('HDEL', '@lines', line)
    call('ZREM', stop_key(queue, old), line)
    refresh_stop(queue, old)
  end
  if not stop then return end
  if old ~= stop then
    call('HSET', '@lines', line, stop)
    call('SADD', '@waiters:' .. gate.name, queue .. ' ' .. gate.count)
  end
  if call('ZADD', stop_key(queue, stop), 'CH', order, line) == 1 then refresh_stop(queue, stop) end
end

function close_stop(queue, gate, opens)
  call('ZREM', '@open:' .. queue, stop_of(gate))
  if opens then call('ZADD', '@reopen:' .. queue, opens, stop_of(gate)) end
end

function open_stop(queue, stop)
  local _, order = first_of(stop_key(queue, stop))
  call('ZADD', '@open:' .. queue, order, stop)
end

function open_waiters(name, waiters)
  for _, waiter in ipairs(waiters) do
    local queue, size = string.match(waiter, '^(%S+) (%d+)')
    open_stop(queue, size .. ' ' .. name)
    wake(queue)
  end
  budget = budget - #waiters * COST_OF_LOOK
end

-- The mark stays until a claim finds the gate full: waking one waiter would lose wake-ups.
function open_stops(name)
  local most = budget > 0 and MOST_OPENED or 3
  local waiters = call('SRANDMEMBER', '@waiters:' .. name, most)
  if #waiters == most then call('SADD', '@sweeps', name) end
  open_waiters(name, waiters)
end

function reopen_due(queue)
  local key = '@reopen:' .. queue
  for _, stop in ipairs(call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '250')) do
    call('ZREM', key, stop)
    open_stop(queue, stop)
    budget = budget - COST_OF_LOOK
  end
end

function park(job, gate, opens)
  job.status, job.line, job.is_next = 'blocked', line_of(job), nil
  job.order = job.order or call('HINCRBY', '@control', 'order', '1')
  save(job)
  call('ZADD', '@line:' .. job.line, job.order, job.id)
  call('ZADD', '@blocked:' .. job.queue, job.order, job.id)
  seat(job.queue, job.line, gate)
  close_stop(job.queue, gate, opens)
end

function unpark(job)
  call('ZREM', '@line:' .. job.line, job.id)
  call('ZREM', '@blocked:' .. job.queue, job.id)
  seat(job.queue, job.line)
  job.line, job.order = nil, nil
end

-- Puts an interrupted job ahead of the jobs that waited for its gates. Returns whether any did.
function rejoin_line(job)
  local stop = job.spec and job.spec.gates and call('HGET', '@lines', line_of(job))
  if not stop then return false end
  local size, name = string.match(stop, '^(%d+) (.*)')
  job.order = select(2, first_of('@line:' .. line_of(job))) - 1
  park(job, { name = name, count = size })
  open_stops(name)
  return true
end
