-- ARGV: a cursor for scan_queues.
-- Reply: the next cursor; now; when a pause of all queues ends (-1 for never, 0 if there is none);
--   and for each queue its name, five counts, since when a job has waited for a runner, when its
--   pause ends, and whether it has one of its own.
local DAY = 86400000

local function pause_of(queue)
  local moment = paused_until(queue) or 0
  return moment == math.huge and -1 or moment
end

local names, cursor = scan_queues(ARGV[1])
local queues = {}
for _, queue in ipairs(names) do
  local delayed, ready, blocked, running = queue_sizes(queue)
  local failed = counted('failed ' .. queue)
  local rested = tonumber(call('ZSCORE', '@queues', queue) or now)
  local unused = delayed + ready + blocked + running + failed == 0 and rested < now - DAY
  if unused and not paused_until(queue) then
    call('ZREM', '@queues', queue)
    call('HDEL', '@paused', queue)
  else
    local oldest, pause_end = oldest_waiting(queue), pause_of(queue)
    local is_own = call('HEXISTS', '@paused', queue)
    queues[#queues + 1] = { queue, delayed, ready, blocked, running, failed, oldest, pause_end, is_own }
  end
end
save_counts()
return { cursor, now, pause_of('*'), queues }
