-- Drops a share of the jobs that have expired while they waited.
-- Reply: whether more is left, and packed notes.
-- @once

-- For a job that is running, in case it comes back to wait.
local LOOK_AGAIN_IN = 1000

local notes = {}
local ids = call('ZRANGE', '@deadlines', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '60')
for _, id in ipairs(ids) do
  if budget <= 0 then break end
  local job = load_job(id)
  if not (job and job.expires) then
    -- A worker of release 0.1.0 has ended it.
    call('ZREM', '@deadlines', id)
  elseif job.status == 'running' or not has_expired(job) then
    call('ZADD', '@deadlines', math.max(now + LOOK_AGAIN_IN, job.expires), id)
  else
    notes[#notes + 1] = drop(job)
  end
end
commit()
return { has_due_deadline(), cmsgpack.pack(notes) }
