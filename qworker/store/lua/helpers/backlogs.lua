-- How many jobs a queue has, and for how long they have waited.

-- Delayed, ready, blocked and running jobs.
function queue_sizes(queue)
  local timed, due = 0, 0
  for _, key in ipairs({ '@delayed:' .. queue, '@ranked:' .. queue }) do
    timed, due = timed + call('ZCARD', key), due + call('ZCOUNT', key, '-inf', now_text)
  end
  return timed - due, ready_count(queue) + due, call('ZCARD', '@blocked:' .. queue), counted('running ' .. queue)
end

-- Since when a job of the queue has waited for a runner; now, if none does.
function oldest_waiting(queue)
  local _, due = first_of('@delayed:' .. queue)
  local _, ranked = first_of('@ranked:' .. queue)
  return math.min(oldest_ready(queue, '') or now, due or now, ranked or now, oldest_unblocked(queue))
end

-- For how long a job of these queues has waited, or with none named, of any.
function longest_wait(queues)
  local oldest = now
  if not queues[1] then queues = call('ZRANGE', '@active', '-inf', now_text .. '999', 'BYSCORE', 'LIMIT', '0', '100') end
  for i, moment in ipairs(queues[1] and call('ZMSCORE', '@active', unpack(queues)) or {}) do
    local queue = queues[i]
    if moment and moment / 1000 < now + 1 and budget > 0 and not paused_until(queue) then
      oldest, budget = math.min(oldest, oldest_waiting(queue)), budget - COST_OF_LOOK
    end
  end
  return now - oldest
end

-- Since when a blocked job has had room at its gates, and has waited only for a runner.
function oldest_unblocked(queue)
  local oldest = now
  for _, key in ipairs({ '@opened:' .. queue, '@reopen:' .. queue }) do
    local stops = call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '5', 'WITHSCORES')
    for i = 1, #stops, 2 do
      local _, line = first_at_stop(queue, stops[i])
      local job = line and first_in_line(line)
      if job and not obstacle(job) then
        oldest = math.min(oldest, math.max(stops[i + 1] + 0, job.since or dispatched_at(record_of(job.id)) or 0))
      end
      budget = budget - COST_OF_LOOK
    end
  end
  return oldest
end
