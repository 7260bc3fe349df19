-- The steps of the `exchange` verb. They share a claim, which is the exchange as it unfolds:
--   lease, number    the runner's lease, and this exchange's place in its sequence
--   want             how many more jobs the runner has room for
--   ids, jobs        what it has claimed so far; `jobs` has the id, record and state of each
--   notes            what became of jobs that did not simply succeed
--   before           the lease as the previous exchange left it

function open_claim(lease, number, want)
  local last, ends, claimed, outdated = unpack(call('HMGET', '@lease:' .. lease, 'number', 'ends', 'claimed', 'outdated'))
  -- The nils reserve room, which is faster than growing the tables.
  return {
    lease = lease, number = number, want = tonumber(want), ids = { nil }, jobs = { nil, nil, nil },
    before = { number = tonumber(last or 0), ends = tonumber(ends or nil), claimed = claimed or '', outdated = outdated },
  }
end

-- The reply to an exchange that is not the next in its sequence, and so must change nothing.
function out_of_sequence(claim)
  local before = claim.before
  local step = claim.number - before.number
  if before.ends and step == 1 then return nil end
  -- A gap means that Redis lost exchanges in a failover or a crash, so the two disagree on what runs.
  if not before.ends or step ~= 0 then return { 'lost', now, {}, '' } end
  -- A repeat, because the reply was lost.
  for id in string.gmatch(before.claimed, '%S+') do
    local job = owned_job(id, claim.lease)
    if job then deliver(claim, id, call('HGET', '@jobs', id), state_for_runner(job)) end
  end
  local noted, notes = unpack(call('HMGET', '@lease:' .. claim.lease, 'noted', 'notes'))
  return { 'more', now, claim.jobs, noted == claim.number and notes or '' }
end

-- Applies the endings of a runner's runs. `setbacks` is a packed list or empty, and the
-- successes are the arguments from `first` on. Returns how many runs do not count towards a quota.
function settle_runs(claim, setbacks, first)
  local settled, refunds = { nil }, 0
  if ARGV[first] then settle_successes(claim, first, settled) end
  if setbacks ~= '' then refunds = settle_setbacks(claim, cmsgpack.unpack(setbacks), settled) end
  if claim.before.claimed ~= table.concat(settled, ' ') then update_held(claim.lease, claim.before.claimed, settled) end
  -- Now, so that the next link of a chain can be claimed in this same exchange.
  if agenda[1] then
    advance_flows()
    agenda = { unfinished = agenda.unfinished }
  end
  if budget < LEAST_BUDGET then budget = LEAST_BUDGET end
  return refunds
end

-- Claims for the free slots, if the runner may. Returns the verdict.
function claim_work(claim, terms, refunds)
  if claim.before.ends <= now then return 'lapsed' end
  if claim.before.outdated then return 'restart' end
  if terms.follow then claim_named(claim, terms.follow) end
  if not terms.quota_of then
    claim_from_queues(claim, terms.queues)
    return 'ok'
  end
  local worker, claimed_before = '@lease:' .. terms.quota_of, #claim.ids
  local quota = (call('HGET', worker, 'quota') or 0) + refunds
  claim.want = math.min(claim.want, quota)
  claim_from_queues(claim, terms.queues)
  quota = quota - (#claim.ids - claimed_before)
  if call('EXISTS', worker) == 1 then call('HSET', worker, 'quota', quota) end
  return quota <= 0 and 'spent' or 'ok'
end

-- Keeps the wake-up markers right for a runner that begins or ceases to wait.
-- Returns the verdict, and for a runner with free slots, when there is work next.
function plan_wait(claim, terms, verdict)
  if verdict == 'ok' and claim.want > 0 then
    local moment = next_work(terms.queues)
    if not terms.queues then call('DEL', '@wake:*') end
    return moment and moment < now + 1 and 'more' or 'ok', moment
  end
  if terms.was_idle then
    -- First, so that the runner's own blocked read cannot take the new marker.
    if terms.is_blocked then signal(claim.lease) end
    pass_on_markers(terms.queues, claim.ids[1])
  end
  return verdict
end

-- Stores what a repeat of this exchange must return, and makes the reply.
function close_claim(claim, verdict, next_moment)
  local key, notes = '@lease:' .. claim.lease, ''
  call('HSET', key, 'number', claim.number, 'claimed', table.concat(claim.ids, ' '))
  if not claim.ids[1] then call('HSET', key, 'seen', now_text) end
  if agenda.unfinished then note(claim, { id = '', became = 'untidy' }) end
  if claim.notes then
    notes = cmsgpack.pack(claim.notes)
    call('HSET', key, 'noted', claim.number, 'notes', notes)
  end
  return { verdict, now, claim.jobs, notes, next_moment }
end
