-- Cancels a share of a queue's waiting jobs. Failure hooks are spared.
-- ARGV: queue, when the clearing began; then a cursor, or nothing at the start.
-- Reply: how many it cancelled, and the cursor if more is left.
-- @once
local queue, began, cancelled = ARGV[1], tonumber(ARGV[2]), 0
-- For each sorted set: the score that it has reached, and how many jobs it has spared at that score.
local cursor = ARGV[3] and { unpack(ARGV, 3) } or { '-inf', 0, '-inf', 0, '-inf', 0 }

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
  return commit({ cancelled, unpack(cursor) })
end

-- Followers go before their heads, which would otherwise let them into the queue.
for n, kind in ipairs({ 'blocked', 'delayed', 'ranked' }) do
  local score, ties, key = 2 * n - 1, 2 * n, '@' .. kind .. ':' .. queue
  local entries = call('ZRANGE', key, cursor[score], '+inf', 'BYSCORE', 'LIMIT', cursor[ties], '100', 'WITHSCORES')
  for i = 1, #entries, 2 do
    if budget <= 0 then return go_on() end
    local job = load_job(entries[i])
    budget = budget - COST_OF_JOB
    if entries[i + 1] ~= cursor[score] then cursor[score], cursor[ties] = entries[i + 1], 0 end
    if is_hook(job) or is_new(job, record_of(job.id)) then cursor[ties] = cursor[ties] + 1 else clear(job) end
  end
  if #entries == 200 then return go_on() end
end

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
