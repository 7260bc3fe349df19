-- Finds jobs for a runner's free slots, and starts them. exchanges.lua describes a `claim`.

-- A script reads this many records at once, before it knows how large they are.
local MOST_POPPED = 32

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

-- Adds what only the runner needs: a cursor, a hook's failure, the result of the link before.
-- `state` is the job as it is stored, if that is at hand.
function state_for_runner(job, state)
  if job.detail then
    local cursor, subject = unpack(call('HMGET', '@detail:' .. job.id, 'cursor', 'subject'))
    job.cursor, job.subject = cursor or nil, subject or nil
  end
  if job.spec and job.spec.flow then job.previous = call('HGET', '@flow:' .. job.spec.flow, 'previous') or nil end
  if state and not (job.cursor or job.subject or job.previous) then return state end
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
  job.status = 'moving'
  if job.spec and not job.crash and is_halted(job) then return abort(job, 'cancelled') end
  if has_expired(job) then return note(claim, drop(job)) end
  local gate, opens = obstacle(job)
  if record and not gate then gate, opens = crowded_gate(job) end
  if not gate then
    if needs_solo(claim, job) then set_aside(claim, job) else start_one(claim, job, record) end
  elseif gate.drop then
    note(claim, drop(job))
  elseif gate.after then
    schedule(job, now + gate.after)
  else
    park(job, gate, opens)
  end
end

function start_one(claim, job, record)
  if job.spec and job.spec.payload then budget = budget - COST_OF_PAYLOAD end
  start(claim, job, { job.id }, { record or record_of(job.id) }, 1, 1)
end

-- Looks at the first job of a stop that is marked open in `lane`. Returns it if it has left its line.
function claim_at_stop(claim, queue, lane, stop)
  budget = budget - COST_OF_LOOK
  local own_lane, line, _, has_turns = first_at_stop(queue, stop)
  local job = own_lane == lane and line and load_job((first_of('@line:' .. line)))
  if job and not has_expired(job) then
    -- If this stop is still closed, the lines behind this one need no look.
    for _, own in ipairs(job.spec.gates or {}) do
      if stop_of(own) == stop and not (own.drop or own.after) then
        local closed, opens = is_closed(own)
        if closed then return close_stop(queue, stop, lane, opens) end
      end
    end
    local gate, opens = obstacle(job)
    if not gate then gate, opens = saving_gate(job, stop) end
    if not gate and needs_solo(claim, job) then return set_aside(claim, job, stop) end
    if gate and not (gate.drop or gate.after) then
      if stop_of(gate) == stop then return close_stop(queue, stop, lane, opens) end
      bring_line(job, gate, opens)
      job = nil
    end
  end
  if job then
    job.status = 'moving'
    if has_turns then take_turn(queue .. ' ' .. stop, lane, job) end
    unpark(job)
    offer(claim, job)
  end
  if has_turns or own_lane ~= lane or not line then
    call('ZREM', '@open:' .. queue .. lane, stop)
    mark_stop(queue, stop)
  end
  return job
end

-- Offers jobs that have just left a ready list, in their order. Nothing can be against a bare
-- job, so those that stand together start as one batch. Any that the claim does not take go back.
-- Returns one of the jobs, unless all the entries were stale.
function offer_ready(claim, queue, lane, ids)
  local records, states = call('HMGET', '@jobs', unpack(ids)), call('HMGET', '@states', unpack(ids))
  local first_bare, last, offered, sub = 1, #ids, nil, string.sub
  -- The latest bare job. One whose record has the same header needs no reading.
  local bare, header, name, latest
  for i = 1, last do
    local id, record, state, job = ids[i], records[i], states[i], nil
    -- A job that left the list and came back has two entries, and the first has just changed it.
    if offered and offered[id] then record, state = record_of(id), call('HGET', '@states', id) end
    local is_bare = record and not state
    if is_bare and not (header and sub(record, 1, #header) == header) then
      local header_end
      job, name, header_end = from_record(id, record)
      is_bare = job.queue == queue and not (job.spec or job.damaged)
      -- A header that has lost its line end would match the start of any longer one.
      if is_bare then bare, header = job, i < last and header_end <= #record and sub(record, 1, header_end) end
    end
    if not is_bare then
      if first_bare < i then start(claim, bare, ids, records, first_bare, i - 1) end
      if job then job.queue = queue else job = ready_job(queue, lane, id, record, state) end
      first_bare, header, name = i, nil, job and claim.kinds and may_be_held(job) and name_of(record)
    end
    if claim.kinds and (is_bare or job) then
      -- No job is held behind one that could not be, nor passes it.
      local cost = claim.room > 0 and claim.kinds[name]
      if not cost then
        stop_looking_ahead(claim)
      elseif claim.want - (i - first_bare) <= claim.ahead then
        claim.room = claim.room - cost
      end
    end
    if budget <= 0 or claim.want <= i - first_bare then
      for back = last, i, -1 do call('LPUSH', '@ready:' .. queue .. lane, ids[back]) end
      last = i - 1
      break
    end
    if not is_bare then
      if job and lane ~= '' then call('ZREM', '@ranked:' .. queue, id) end
      if job then offer(claim, job, record) else count('stale ' .. queue .. lane, -1) end
      first_bare, offered, latest = i + 1, offered or {}, job or latest
      offered[id] = true
    end
    budget = budget - COST_OF_JOB - (record and #record * COST_OF_BYTE or 0)
  end
  if first_bare <= last then start(claim, bare, ids, records, first_bare, last) end
  return latest or bare
end

function pop_ready(list, most)
  return call('LPOP', '@ready:' .. list, most == 1 and '1' or math.min(most, MOST_POPPED))
end

-- For a queue that has nothing but a plain ready list. Returns false once that is empty.
function claim_plain(claim, queue)
  while claim.want > 0 and budget > 0 do
    local ids = pop_ready(queue, claim.want)
    if not ids then return false end
    offer_ready(claim, queue, '', ids)
  end
  return true
end

-- Takes from each lane in its turn. Within one, blocked jobs are older than ready ones, so they go
-- first. Returns false once no lane has work.
function claim_by_rank(claim, queue)
  while claim.want > 0 and budget > 0 do
    local in_turn, has_rival = lane_in_turn(queue)
    local lane, job = in_turn or '', nil
    local list = queue .. lane
    local is_simple = call('EXISTS', '@open:' .. list, '@delayed:' .. list) == 0
    local stop = not is_simple and first_of('@open:' .. list)
    if stop or has_rival then stop_looking_ahead(claim) end
    if claim.want <= 0 then break end
    if stop then
      job = claim_at_stop(claim, queue, lane, stop)
    else
      if not is_simple then promote_due(queue, lane) end
      local ids = pop_ready(list, has_rival and 1 or claim.want)
      if not (ids or in_turn) then return false end
      if ids then job = offer_ready(claim, queue, lane, ids) else rest_lane(queue, lane) end
    end
    if job and in_turn then take_turn(queue, lane, job) end
  end
  return true
end

function rest_until(queue, moment)
  call('DEL', '@wake:' .. queue)
  if moment < math.huge then return call('ZADD', '@active', moment * 1000, queue) end
  if call('ZREM', '@active', queue) == 1 then call('ZADD', '@queues', now_text, queue) end
end

function claim_from(claim, queue)
  local delayed, reopen, sleepers = '@delayed:' .. queue, '@reopen:' .. queue, '@sleepers:' .. queue
  local open, priorities = '@open:' .. queue, '@priorities:' .. queue
  if call('EXISTS', '@paused', delayed, reopen, sleepers, open, priorities) == 0 then
    if claim_plain(claim, queue) then return end
  else
    local resumes = paused_until(queue)
    if resumes then return rest_until(queue, resumes) end
    if call('EXISTS', reopen, sleepers) > 0 then
      reopen_due(queue)
      wake_sleepers(queue)
    end
    if claim_by_rank(claim, queue) then return end
  end
  -- Dropping a job can free a key, and so open a stop.
  local moment = call('EXISTS', open, priorities) > 0 and now or math.huge
  for _, key in ipairs({ delayed, reopen, sleepers }) do
    moment = math.min(moment, select(2, first_of(key)) or moment)
  end
  rest_until(queue, math.max(moment, now))
end

-- Claims from every queue, the one that has waited longest for its turn first.
function claim_in_turn(claim)
  local queue, another = unpack(call('ZRANGE', '@active', '0', '1'))
  while queue and budget > 0 do
    -- Whole microseconds: turns within a millisecond keep their order, and fractions are slow.
    if another then call('ZADD', '@active', string.format('%d', precise_now * 1000), queue) end
    budget = budget - COST_OF_LOOK
    local claimed = #claim.ids
    claim_from(claim, queue)
    if not another then return end
    -- Its next job has to wait for a free slot, and must not lose its turn by that.
    if claim.want <= 0 and #claim.ids == claimed then call('ZADD', '@active', 'XX', '0', queue) end
    if claim.want <= 0 then return end
    queue, another = unpack(call('ZRANGE', '@active', '-inf', now_text .. '999', 'BYSCORE', 'LIMIT', '0', '2'))
  end
end

function claim_in_order(claim, queues)
  for i, moment in ipairs(call('ZMSCORE', '@active', unpack(queues))) do
    if claim.want <= 0 or budget <= 0 then return end
    if moment and moment / 1000 < now + 1 then
      budget = budget - COST_OF_LOOK
      claim_from(claim, queues[i])
    end
  end
end

-- Claims the named jobs out of turn, so that a worker on its way out can see them to their end.
function claim_named(claim, ids, has_quota)
  for _, id in ipairs(ids) do
    local job = claim.want > 0 and load_job(id)
    local is_waiting = job and (job.status == 'ready' or job.status == 'delayed')
    if is_waiting and (not has_quota or is_beyond_quota(job)) then
      vacate(job)
      offer(claim, job)
    end
  end
end

-- When the given queues, or any, next have work.
function next_work(queues)
  local earliest
  local moments = queues and call('ZMSCORE', '@active', unpack(queues)) or { select(2, first_of('@active')) }
  for _, moment in ipairs(moments) do
    if moment then earliest = math.min(moment / 1000, earliest or math.huge) end
  end
  return earliest
end

-- A runner that stops waiting may have taken a marker that another one needs.
function pass_on_markers(queues, has_claimed)
  if has_claimed and not queues then return call('ZADD', '@wake:*', '0', '') end
  for _, queue in ipairs(queues or { '*' }) do
    if next_work(queues and { queue }) then call('ZADD', '@wake:' .. queue, '0', '') end
  end
end
