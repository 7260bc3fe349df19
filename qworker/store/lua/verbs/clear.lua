-- Cancels a share of a queue's waiting jobs. Failure hooks are spared.
-- ARGV: queue, when the clearing began; then a cursor of three values, or nothing at the start.
-- Reply: how many it cancelled, and the cursor if more is left.
-- @once
local queue, began, cancelled = ARGV[1], tonumber(ARGV[2]), 0
-- How many delayed jobs were spared; how far down `ranked` it is, and how many it spared at that score.
local spared, score, ties = tonumber(ARGV[3] or 0), ARGV[4] or '+inf', tonumber(ARGV[5] or 0)

local function is_hook(job)
  return job.spec and job.spec.hook
end

-- Without this a busy producer would keep the command running.
local function is_new(job, record)
  local since = math.min(job.since or math.huge, dispatched_at(record) or 0)
  return began < since and since <= now
end

local function clear(job)
  cancel_job(job)
  cancelled = cancelled + 1
end

local function go_on()
  return commit({ cancelled, spared, score, ties })
end

local ids = call('ZRANGE', '@blocked:' .. queue, '0', '99')
if not ids[1] then ids = call('ZRANGE', '@delayed:' .. queue, spared, spared + 199) end
for _, id in ipairs(ids) do
  if budget <= 0 then break end
  local job = load_job(id)
  if is_hook(job) then spared = spared + 1 else clear(job) end
end
if ids[1] then return go_on() end

local ranked = call('ZRANGE', '@ranked:' .. queue, score, '-inf', 'BYSCORE', 'REV', 'LIMIT', ties, '100', 'WITHSCORES')
for i = 1, #ranked, 2 do
  if budget <= 0 then break end
  local job = load_job(ranked[i])
  if ranked[i + 1] ~= score then score, ties = ranked[i + 1], 0 end
  if is_hook(job) or is_new(job, record_of(job.id)) then ties = ties + 1 else clear(job) end
end
if ranked[1] then return go_on() end

local ready = '@ready:' .. queue
while budget > 0 do
  budget = budget - COST_OF_JOB
  local id = call('LPOP', ready)
  if not id then return commit({ cancelled }) end
  local record = record_of(id)
  local job = ready_job(queue, '', id, record, call('HGET', '@states', id))
  if not job then
    count('stale ' .. queue, -1)
  elseif is_hook(job) then
    schedule(job, now + 1)
  elseif is_new(job, record) then
    call('LPUSH', ready, id)
    return commit({ cancelled })
  else
    job.status = 'moving'
    clear(job)
  end
end
return go_on()
