-- Settles what a runner has finished, and claims jobs for its free slots.
-- ARGV: lease, sequence number, free slots, packed Terms or nothing; then for each ended run
--   its id and either `keep` and a summary (a success) or nothing and a packed Outcome.
-- Reply: verdict, now, claimed jobs, packed notes, when there is work next.
local lease, number, want = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local terms = ARGV[4] ~= '' and cmsgpack.unpack(ARGV[4]) or {}
local key = '@lease:' .. lease
local last_number, ends, claimed, outdated = unpack(call('HMGET', key, 'number', 'ends', 'claimed', 'outdated'))
last_number = tonumber(last_number or 0)
-- A gap means that Redis lost exchanges in a failover or a crash, so the two disagree on what runs.
if not ends or number > last_number + 1 then return { 'lost', now, {} } end
local claim = { lease = lease, want = want, jobs = {}, states = {}, ids = {}, notes = {} }

if number <= last_number then
  if number < last_number then return { 'outdated', now, {} } end
  local noted, notes = unpack(call('HMGET', key, 'noted', 'notes'))
  for id in string.gmatch(claimed, '%S+') do
    local job = owned_job(id, lease)
    if job then deliver(claim, job, nil, cmsgpack.pack(job)) end
  end
  return { 'more', now, claim.jobs, noted == ARGV[2] and notes or '' }
end

local ids, refunds = {}, 0
for i = 5, #ARGV, 3 do ids[#ids + 1] = ARGV[i] end
update_held(lease, claimed or '', ids)
if ids[1] then
  local states = call('HMGET', '@states', unpack(ids))
  for n = 1, #ids do
    local job, keep, data = states[n] and cmsgpack.unpack(states[n]), ARGV[3 * n + 3], ARGV[3 * n + 4]
    if not job or job.lease ~= lease then
      claim.notes[#claim.notes + 1] = { id = ids[n], became = 'refused' }
    elseif keep ~= '' then
      if job.spec and job.spec.hook then report_hook(job, 'succeeded') end
      finish(job, 'succeeded', data, keep)
    else
      local outcome = cmsgpack.unpack(data)
      local became, hook = apply_outcome(job, outcome)
      claim.notes[#claim.notes + 1] = { id = job.id, became = became, hook = hook or nil }
      if outcome.refund then refunds = refunds + 1 end
    end
  end
  -- Now, so that the next link of a chain can be claimed in this same exchange.
  if agenda[1] then
    advance_flows()
    agenda = { unfinished = agenda.unfinished }
  end
  if budget < 50 then budget = 50 end
end

local verdict = 'ok'
if tonumber(ends) <= now then
  verdict = 'lapsed'
elseif outdated then
  verdict = 'restart'
else
  if terms.follow then claim_named(claim, terms.follow) end
  local quota = terms.quota_of and '@lease:' .. terms.quota_of
  local left = quota and (call('HGET', quota, 'quota') or 0) + refunds
  if quota then claim.want = math.min(claim.want, left) end
  local before = claim.want
  if terms.queues then claim_in_order(claim, terms.queues) else claim_in_turn(claim) end
  if quota then
    left = left - (before - claim.want)
    if call('EXISTS', quota) == 1 then call('HSET', quota, 'quota', left) end
    if left <= 0 then verdict = 'spent' end
  end
end

save_claimed(claim)
local is_idle = verdict == 'ok' and claim.want > 0
commit()
if terms.was_idle and not is_idle then
  -- First, so that the runner's own blocked read cannot take the new marker.
  if terms.is_blocked then signal(lease) end
  pass_on_markers(terms.queues)
end
local next_moment = is_idle and next_work(terms.queues)
if is_idle and not terms.queues then call('DEL', '@wake:*') end
if is_idle and next_moment and next_moment < now + 1 then verdict = 'more' end
if agenda.unfinished then claim.notes[#claim.notes + 1] = { id = '', became = 'untidy' } end
local notes = claim.notes[1] and cmsgpack.pack(claim.notes) or ''
call('HSET', key, 'number', ARGV[2], 'claimed', table.concat(claim.ids, ' '))
if notes ~= '' then call('HSET', key, 'noted', ARGV[2], 'notes', notes) end
if not claim.ids[1] then call('HSET', key, 'seen', now_text) end
return { verdict, now, claim.jobs, notes, next_moment or nil }
