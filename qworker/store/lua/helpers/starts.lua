-- Starts the jobs that a claim has found, or puts them where they must wait.

-- From this many jobs in a batch, save_many pays.
local MANY_STATES = 16

-- Redis keeps a small hash as a list, which it searches from the start for each field. One long
-- value, though overwritten at once, turns that into a hash table for as long as the key lasts.
function save_many(fields)
  call('HSET', '@states', fields[1], string.rep(' ', 65), unpack(fields))
end

function note(claim, entry)
  claim.notes = claim.notes or {}
  claim.notes[#claim.notes + 1] = entry
end

-- Adds ids[first] to ids[last], which have one state, to the reply.
function deliver(claim, state, ids, records, first, last)
  local claimed, reply = claim.ids, claim.reply
  local offset, n = #claimed + 1 - first, #reply + 2
  reply[n - 1], reply[n] = last - first + 1, state
  for i = first, last do
    claimed[offset + i], reply[n + 1], reply[n + 2], n = ids[i], ids[i], records[i] or '', n + 2
  end
end

-- Adds what only the runner needs: a cursor, a hook's failure, what its workflow has and wants.
-- `state` is the job as it is stored, if that is at hand.
function state_for_runner(job, state)
  if job.detail then
    local cursor, subject = unpack(call('HMGET', '@detail:' .. job.id, 'cursor', 'subject'))
    job.cursor, job.subject = cursor or nil, subject or nil
  end
  if job.spec and job.spec.flow then
    local previous, collects = unpack(call('HMGET', '@flow:' .. job.spec.flow, 'previous', 'collects'))
    job.previous, job.is_collected = previous or nil, collects and true or nil
  end
  if state and not (job.cursor or job.subject or job.previous or job.is_collected) then return state end
  return paid_for(cmsgpack.pack(job))
end

-- The one way into a run, for ids[first] to ids[last], with their records at the same places.
-- `job` stands for them all, so several must be bare and of one queue. Bare jobs get the short
-- state, so that must hold whatever is set here for every job.
function start(claim, job, ids, records, first, last)
  local is_bare = not job.status
  job.status, job.lease = 'running', claim.lease
  if not is_bare then
    job.order, job.is_next, job.is_aside, job.delayed_at = nil, nil, nil, nil
    if job.has_steps then note_resumption(job) end
    if is_beyond_quota(job) then claim.uncounted = (claim.uncounted or 0) + 1 end
  end
  if not job.crash then
    job.attempts, job.started, job.first_start = (job.attempts or 0) + 1, now, job.first_start or now
    if job.spec and (job.spec.gates or job.spec.unique) then take_gates(job) end
  end
  local state, fields, n = is_bare and short_state(job) or cmsgpack.pack(job), { nil, nil }, 0
  for i = first, last do fields[n + 1], fields[n + 2], n = ids[i], state, n + 2 end
  if n / 2 < MANY_STATES then call('HSET', '@states', unpack(fields)) else save_many(fields) end
  deliver(claim, is_bare and state or state_for_runner(job, state), ids, records, first, last)
  count('running ' .. job.queue, n / 2)
  claim.want = claim.want - n / 2
end

-- Starts a job that has left its place, unless a gate, its deadline or its workflow is against it.
-- One from a ready list, which comes with its record, does not pass jobs that are blocked.
function offer(claim, job, record)
  job.status, job.put_off_by = 'moving', nil
  if job.spec and not job.crash and is_halted(job) then return abort(job, 'cancelled') end
  if has_expired(job) then return note(claim, drop(job)) end
  if job.number and waits_for_returns(job) then return end
  local gate, opens = obstacle(job)
  if record and not gate and job.spec and job.spec.gates and not job.crash then gate, opens = give_way(claim, job) end
  if not gate then
    if needs_solo(claim, job) then set_aside(claim, job) else start_one(claim, job, record) end
  elseif gate.drop then
    note(claim, drop(job, gate.is_key and 'duplicate'))
  elseif gate.after then
    job.put_off_by = gate.name
    schedule(job, now + gate.after)
  else
    park(job, gate, opens)
  end
end

function start_one(claim, job, record)
  if job.spec and job.spec.payload then budget = budget - COST_OF_PAYLOAD end
  start(claim, job, { job.id }, { record or record_of(job.id) }, 1, 1)
end
