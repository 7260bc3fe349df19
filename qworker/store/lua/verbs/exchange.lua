-- Settles what a runner has finished, and claims jobs for its free slots.
-- ARGV: lease, sequence number, free slots, packed Terms or nothing; then for each ended run
--   its id and either `keep` and a summary (a success) or nothing and a packed Outcome.
-- Reply: verdict, now, claimed jobs, packed notes, when there is work next.
local ARGV = ARGV
local lease, number = ARGV[1], tonumber(ARGV[2])
local key = '@lease:' .. lease
local last_number, ends, claimed, outdated = unpack(call('HMGET', key, 'number', 'ends', 'claimed', 'outdated'))
last_number = tonumber(last_number or 0)
-- A gap means that Redis lost exchanges in a failover or a crash, so the two disagree on what runs.
if not ends or number > last_number + 1 then return { 'lost', now, {} } end
if number < last_number then return { 'outdated', now, {} } end
-- The nils reserve room, which is faster than growing the tables.
local claim = { lease = lease, want = tonumber(ARGV[3]), ids = { nil }, jobs = { nil, nil, nil } }

if number == last_number then
  local noted, notes = unpack(call('HMGET', key, 'noted', 'notes'))
  for id in string.gmatch(claimed, '%S+') do
    local job = owned_job(id, lease)
    if job then deliver_job(claim, job, nil, nil, (select(2, is_halted(job)))) end
  end
  return { 'more', now, claim.jobs, noted == ARGV[2] and notes or '' }
end

local settled, plain, refunds = { nil }, { nil }, 0
for i = 5, #ARGV, 3 do settled[#settled + 1] = ARGV[i] end
local states = settled[1] and call('HMGET', '@states', unpack(settled))
for n = 1, #settled do
  local id, keep, data = settled[n], ARGV[3 * n + 3], ARGV[3 * n + 4]
  local owner, queue = string.match(states[n] or '', '^R (%S+) %d+ (.*)')
  if owner == lease and keep ~= '' then
    -- With `erase` below, all that `finish` would do for a job that is still in its first state.
    count('running ' .. queue, -1)
    keep_summary(id, data, keep)
    plain[#plain + 1] = id
  elseif settle(claim, id, open_job(id, nil, states[n]), keep, data) then
    refunds = refunds + 1
  end
end
if plain[1] then erase(plain) end
if (claimed or '') ~= table.concat(settled, ' ') then update_held(lease, claimed or '', settled) end
-- Now, so that the next link of a chain can be claimed in this same exchange.
if agenda[1] then
  advance_flows()
  agenda = { unfinished = agenda.unfinished }
end
if budget < 50 then budget = 50 end

local verdict, terms = 'ok', ARGV[4] ~= '' and cmsgpack.unpack(ARGV[4]) or {}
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
  if before > 0 then
    if terms.queues then claim_in_order(claim, terms.queues) else claim_in_turn(claim) end
  end
  if quota then
    left = left - (before - claim.want)
    if call('EXISTS', quota) == 1 then call('HSET', quota, 'quota', left) end
    if left <= 0 then verdict = 'spent' end
  end
end

commit()
local next_moment
if verdict == 'ok' and claim.want > 0 then
  next_moment = next_work(terms.queues)
  if not terms.queues then call('DEL', '@wake:*') end
  if next_moment and next_moment < now + 1 then verdict = 'more' end
elseif terms.was_idle then
  -- First, so that the runner's own blocked read cannot take the new marker.
  if terms.is_blocked then signal(lease) end
  pass_on_markers(terms.queues, claim.ids[1])
end
call('HSET', key, 'number', ARGV[2], 'claimed', table.concat(claim.ids, ' '))
if not claim.ids[1] then call('HSET', key, 'seen', now_text) end
if agenda.unfinished then note(claim, { id = '', became = 'untidy' }) end
if not claim.notes then return { verdict, now, claim.jobs, '', next_moment } end
local notes = cmsgpack.pack(claim.notes)
call('HSET', key, 'noted', ARGV[2], 'notes', notes)
return { verdict, now, claim.jobs, notes, next_moment }
