-- Describes what jobs wait for, for operators. format/gates.py has the fields.

-- The lines of a thousand lanes or gates at most are counted.
local MOST_COUNTED = 1000

-- The lanes that take turns at a venue, and the plain one.
function lanes_at(venue)
  local lanes = { '' }
  for _, priority in ipairs(call('ZRANGE', '@priorities:' .. venue, '0', '-1')) do
    for _, lane in ipairs(call('ZRANGE', '@turns:' .. venue .. '\t' .. priority, '0', MOST_COUNTED)) do
      if lane ~= '' then lanes[#lanes + 1] = lane end
    end
    if #lanes > MOST_COUNTED then break end
  end
  return lanes
end

-- How many jobs wait at a gate, and whether there may be more.
function count_waiters(name)
  local waiting, lines_left = call('LLEN', '@lockers:' .. name), MOST_COUNTED
  for _, waiter in ipairs(call('SRANDMEMBER', '@waiters:' .. name, lines_left)) do
    local venue = waiter .. ' ' .. name
    for _, lane in ipairs(lanes_at(venue)) do
      local lines = call('ZRANGE', '@stop:' .. venue .. lane, '0', lines_left - 1)
      for _, line in ipairs(lines) do waiting = waiting + call('ZCARD', '@line:' .. line) end
      local looks = math.max(#lines, lane == '' and 0 or 1)
      lines_left, budget = lines_left - looks, budget - looks * COST_OF_COUNT
      if lines_left == 0 then return waiting, true end
    end
  end
  return waiting, false
end

function describe_gate(gate, opens)
  local holders, waiting, is_partial = {}, count_waiters(gate.name)
  for _, holding in pairs(holders_of(gate.name)) do holders[#holders + 1] = holding end
  return cmsgpack.pack({
    name = gate.name, holders = holders, waiting = waiting, is_partial = is_partial, opens = opens or nil,
    cost = gate.cost, override = override_of(gate) or nil,
  })
end

function describe_lane(lane, job_id)
  local fair = string.match(lane, '^\t[^\t]+\t(.+)')
  return cmsgpack.pack({ priority = priority_of(lane) + 0, fair = fair, job = job_id })
end

-- For a job that is ready or blocked, three descriptions: of a gate, of its place at its ordered
-- key, and of the lane whose turn it is. Each is false where it does not apply.
function describe_wait(job)
  if job.is_following then return false, describe_place(job), false end
  local gate, opens = obstacle(job)
  local stop = job.line and call('HGET', '@lines', job.line)
  if not stop then
    local lane = not gate and lane_with_next_job(job.queue)
    return gate and describe_gate(gate, opens) or false, false, lane and describe_lane(lane) or false
  end
  local lane, line = first_at_stop(job.queue, stop)
  local first = line and first_of('@line:' .. line)
  local turn = first and first ~= job.id and describe_lane(lane, first)
  -- There may be room for this job, and none for the costlier one ahead of it.
  for _, own in ipairs(turn and not gate and job.spec.gates or {}) do
    if stop_of(own) == stop then gate = own end
  end
  return gate and describe_gate(gate, opens) or false, false, turn or false
end
