-- A lane (turns.lua) has its own ready list, delayed jobs and open stops in its queue. A job that
-- is ready or delayed in any lane but the plain one is also in `ranked`, which counts and lists them.

function has_work(queue, lane)
  local place = queue .. lane
  if call('EXISTS', '@ready:' .. place, '@open:' .. place) > 0 then return true end
  local _, due = first_of('@delayed:' .. place)
  return due ~= nil and due <= now
end

-- A lane with delayed jobs is a sleeper, which joins the turns when the first of them is due.
function refresh_sleeper(queue, lane)
  local _, due = first_of('@delayed:' .. queue .. lane)
  if due then call('ZADD', '@sleepers:' .. queue, due, lane) else call('ZREM', '@sleepers:' .. queue, lane) end
end

-- For a lane whose turn has come and that has no work.
function rest_lane(queue, lane)
  leave_turns(queue, lane)
  budget = budget - COST_OF_LOOK
end

function wake_sleepers(queue)
  local key = '@sleepers:' .. queue
  for _, lane in ipairs(call('ZRANGE', key, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '250')) do
    call('ZREM', key, lane)
    join_turns(queue, lane, weight_of(load_job((first_of('@delayed:' .. queue .. lane)))))
    budget = budget - COST_OF_LOOK
  end
end

-- The lane of the job that a claim would take next, if the queue keeps turns.
function lane_with_next_job(queue)
  wake_sleepers(queue)
  while budget > 0 do
    local lane = lane_in_turn(queue)
    if not lane or has_work(queue, lane) then return lane end
    rest_lane(queue, lane)
  end
end
