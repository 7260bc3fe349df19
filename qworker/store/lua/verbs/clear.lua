-- Cancels a share of a queue's waiting jobs. Failure hooks are spared.
-- ARGV: queue, when the clearing began, how many delayed jobs were spared so far.
-- Reply: how many it cancelled, the new number spared, whether more is left.
-- @once
local queue, began, spared, cancelled = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), 0

local function is_hook(job)
  return job.spec and job.spec.hook
end

local function clear(job)
  cancel_job(job)
  cancelled = cancelled + 1
end

local ids = call('ZRANGE', '@blocked:' .. queue, '0', '99')
if not ids[1] then ids = call('ZRANGE', '@delayed:' .. queue, spared, spared + 199) end
for _, id in ipairs(ids) do
  if budget <= 0 then break end
  local job = load_job(id)
  if is_hook(job) then spared = spared + 1 else clear(job) end
end
if ids[1] then return commit({ cancelled, spared, 1 }) end

local ready = '@ready:' .. queue
while budget > 0 do
  budget = budget - COST_OF_JOB
  local id = call('LPOP', ready)
  if not id then return commit({ cancelled, spared, 0 }) end
  local record = record_of(id)
  local job = ready_job(queue, id, record, call('HGET', '@states', id))
  local since = job and math.min(job.since or math.huge, dispatched_at(record) or 0)
  if not job then
    count('stale ' .. queue, -1)
  elseif is_hook(job) then
    schedule(job, now + 1)
  elseif began < since and since <= now then
    -- Dispatched since; without this a busy producer would keep the command running.
    call('LPUSH', ready, id)
    return commit({ cancelled, spared, 0 })
  else
    job.status = 'moving'
    clear(job)
  end
end
return commit({ cancelled, spared, 1 })
