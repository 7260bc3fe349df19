-- Drops a share of the jobs that have expired while they waited.
-- ARGV: the names of the jobs that have no failure hook, packed as the keys of a map.
-- Reply: whether more is left, and packed notes.
-- @once

-- For a job that is running, in case it comes back to wait.
local LOOK_AGAIN_IN = 1000

local notes, hookless = {}, cmsgpack.unpack(ARGV[1])
local ids = call('ZRANGE', '@deadlines', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '50')
for _, id in ipairs(ids) do
  if budget <= 0 then break end
  local job = load_job(id)
  if not (job and job.expires) then
    -- One entry without its job must not stop all expiry.
    call('ZREM', '@deadlines', id)
  elseif job.status == 'running' or not has_expired(job) then
    call('ZADD', '@deadlines', math.max(now + LOOK_AGAIN_IN, job.expires), id)
  else
    notes[#notes + 1] = drop(job, nil, hookless)
  end
end
commit()
return { has_due_deadline(), cmsgpack.pack(notes) }
