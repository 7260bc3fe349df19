-- The steps of the `exchange` verb. They share a claim, which is the exchange as it unfolds:
--   lease, number    the runner's lease, and this exchange's place in its sequence
--   want             how many more jobs the runner has room for; ahead.lua may add to it
--   ids              the jobs that it has claimed so far
--   reply            room for four values, then those jobs, in batches (`deliver` in starts.lua)
--   earlier          the jobs of earlier claims that the lease still names (leases.lua)
--   notes            what became of jobs that did not simply succeed
--   uncounted        how many of its jobs take nothing from a quota (quotas.lua)
--   own_queues, left its queues, if it leaves others their turn at a semaphore; those that it has left (handovers.lua)
--   passed_on        the jobs that have given way to one that is about to start (giving_way.lua)
--   is_solo          the runner takes nothing but the suspect that it names (suspects.lua)

function new_claim(lease, number, want)
  -- The nils reserve room, which is faster than growing the tables.
  return {
    lease = lease, number = number, want = want + 0, earlier = '',
    ids = { nil }, reply = { '', now, '', 0, nil, nil, nil, nil },
  }
end

-- The lease as the previous exchange left it: that one's number, the ids that it names, when
-- the lease ends (nothing if it is gone), whether its runner's code is outdated, and its recalls.
function read_lease(lease)
  local fields = call('HMGET', '@lease:' .. lease, 'number', 'claimed', 'ends', 'outdated', 'recalls')
  return fields[1] or 0, fields[2] or '', fields[3] and fields[3] + 0, fields[4], (fields[5] or 0) + 0
end

function reply_with(claim, verdict, notes, next_moment)
  local reply = claim.reply
  reply[1], reply[3], reply[4] = verdict, notes or '', next_moment or false
  return reply
end

-- For an exchange that arrives again, because its reply was lost.
function repeat_reply(claim, claimed)
  local earlier, noted, notes = unpack(call('HMGET', '@lease:' .. claim.lease, 'earlier', 'noted', 'notes'))
  local number, length = string.match(earlier or '', '(%d+) (%d+)')
  for id in string.gmatch(string.sub(claimed, number == claim.number and length + 1 or 1), '%S+') do
    local job = owned_job(id, claim.lease)
    if job then deliver(claim, state_for_runner(job), { id }, { record_of(id) }, 1, 1) end
  end
  return reply_with(claim, 'more', noted == claim.number and notes)
end

-- Applies the endings of a runner's runs. The successes are the arguments from `first` on.
function settle_runs(claim, claimed, extras, first)
  local settled = ARGV[first] and settle_successes(claim, first, extras.large) or {}
  if extras.setbacks then settle_setbacks(claim, extras.setbacks, settled) end
  claim.earlier = still_claimed(claim.lease, claimed, settled)
  -- Now, so that the next link of a chain can be claimed in this same exchange.
  if agenda[1] then
    advance_flows()
    agenda = { unfinished = agenda.unfinished }
  end
  if budget < LEAST_BUDGET then budget = LEAST_BUDGET end
end

-- Claims for the free slots, and maybe ahead. Returns the verdict.
function claim_work(claim, terms, ahead)
  if terms.follow then claim_named(claim, terms.follow, terms.quota_of) end
  local worker = terms.quota_of and '@lease:' .. terms.quota_of
  local quota = worker and (call('HGET', worker, 'quota') or 0) + 0
  if quota and not terms.suspect then claim.want = math.min(claim.want, quota) end
  if ahead then look_ahead(claim, ahead, (quota or math.huge) - claim.want) end
  if claim.want > 0 and terms.suspect then
    claim.is_solo = true
    claim_suspect(claim, terms.suspect, quota and quota <= 0)
  elseif claim.want > 0 then
    claim.own_queues = terms.can_wait and terms.queues
    if terms.queues or terms.first then claim_in_order(claim, terms.queues or terms.first) end
    if not terms.queues and claim.want > 0 then claim_in_turn(claim) end
  end
  if ahead then stop_looking_ahead(claim) end
  if not quota then return 'ok' end
  quota = quota - (#claim.ids - (claim.uncounted or 0))
  if call('EXISTS', worker) == 1 then call('HSET', worker, 'quota', quota) end
  return quota <= 0 and 'spent' or 'ok'
end

-- Keeps the wake-up markers right for a runner that begins or ceases to wait.
-- Returns the verdict, and for a runner with free slots, when there is work next.
function plan_wait(claim, terms, verdict)
  if terms.suspect then return verdict end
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
  local key, notes = '@lease:' .. claim.lease, nil
  local earlier, claimed = claim.earlier, joined(claim.ids)
  if earlier == '' then
    call('HSET', key, 'number', claim.number, 'claimed', claimed)
  else
    local all = claimed == '' and earlier or earlier .. ' ' .. claimed
    call('HSET', key, 'number', claim.number, 'claimed', all, 'earlier', string.format('%s %d', claim.number, #earlier))
  end
  if not claim.ids[1] then call('HSET', key, 'seen', now_text) end
  if agenda.unfinished then note(claim, { id = '', became = 'untidy' }) end
  if claim.notes then
    notes = cmsgpack.pack(claim.notes)
    call('HSET', key, 'noted', claim.number, 'notes', notes)
  end
  return reply_with(claim, verdict, notes, next_moment)
end
