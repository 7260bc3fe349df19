-- Takes back, unspent, the jobs that a runner holds and has not begun (helpers/ahead.lua).
-- ARGV: a packed Recall; then the id, `keep` and summary of each success that it has not settled.
local recall = cmsgpack.unpack(ARGV[1])
local lease, key = recall.lease, '@lease:' .. recall.lease
local _, claimed, ends, _, recalls = read_lease(lease)
if not ends or recall.number <= recalls or is_behind(lease, recall.exchanges) then return end
if ARGV[2] then settle_successes(new_claim(lease, '', 0), 2) end

local ids, gone = jobs_of(lease), {}
-- From the last, since each goes to the front.
for i = #ids, 1, -1 do
  local job = owned_job(ids[i], lease)
  if job and not recall.kept[job.id] then
    cut_short(job, { begun = {} })
    job = nil
  end
  if not job then gone[#gone + 1] = ids[i] end
end
update_held(lease, claimed, gone)
call('HSET', key, 'claimed', '', 'recalls', recall.number)
return commit()
