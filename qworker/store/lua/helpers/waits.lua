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

-- The lines that wait at a gate, and whether there may be more.
function lines_at(name)
  local found, lines_left = {}, MOST_COUNTED
  for _, waiter in ipairs(call('SRANDMEMBER', '@waiters:' .. name, lines_left)) do
    local venue = waiter .. ' ' .. name
    for _, lane in ipairs(lanes_at(venue)) do
      local lines = call('ZRANGE', '@stop:' .. venue .. lane, '0', lines_left - 1)
      for _, line in ipairs(lines) do found[#found + 1] = '@line:' .. line end
      local looks = math.max(#lines, lane == '' and 0 or 1)
      lines_left, budget = lines_left - looks, budget - looks * COST_OF_COUNT
      if lines_left == 0 then return found, true end
    end
  end
  return found, false
end

-- `facts` are further fields.
function describe_gate(gate, opens, facts)
  local holders, lockers, lines, is_partial = {}, call('LLEN', '@lockers:' .. gate.name), lines_at(gate.name)
  local waiting = lockers
  for _, line in ipairs(lines) do waiting = waiting + call('ZCARD', line) end
  for _, holding in pairs(holders_of(gate.name)) do
    holders[#holders + 1], holding.is_silent = holding, is_silent(holding.lease)
  end
  budget = budget - #holders * COST_OF_COUNT
  local override, ends = override_of(gate)
  -- At the end of an override it is only looked at again.
  if opens == ends or opens == now then opens = nil end
  local description = {
    name = gate.name, holders = holders, waiting = waiting, lockers = lockers, is_partial = is_partial,
    opens = opens or nil, cost = gate.cost, override = override, override_ends = ends ~= math.huge and ends or nil,
  }
  for field, value in pairs(facts or {}) do description[field] = value end
  return cmsgpack.pack(description)
end

function describe_lane(lane, job_id)
  local fair = string.match(lane, '^\t[^\t]+\t(.+)')
  return cmsgpack.pack({ priority = priority_of(lane) + 0, fair = fair, job = job_id })
end

-- For a job that is ready or blocked, three descriptions: of a gate, of its place at its ordered
-- key, and of the lane whose turn it is. Each is false where it does not apply.
function describe_wait(job)
  if job.is_following then return false, describe_place(job), false end
  local gate, opens = obstacle(job, true)
  local stop, turn = job.line and call('HGET', '@lines', job.line), nil
  local may_give_way = not gate and job.spec and job.spec.gates and not job.crash
  if may_give_way and not stop then
    local crowded = crowded_gate(job)
    stop = crowded and stop_of(crowded)
  end
  local lane, line
  if stop then lane, line = first_at_stop(job.queue, stop) end
  local first = line and first_in_line(line)
  if first and first.id ~= job.id and (job.line or priority_of(lane) + 0 >= (job.spec.priority or 0)) then
    turn = describe_lane(lane, first.id)
    -- There may be room for this job, and none for a costlier one ahead of it.
    local other, later = obstacle(first, true)
    if other and other.name == gate_at(stop) and (not gate or gate.name == other.name) then
      opens = later and math.max(later, opens or 0)
      gate = gate or { name = other.name, count = other.count }
    end
  end
  if may_give_way and not gate then
    local saver
    gate, opens, saver = saving_gate(job)
    turn = turn or saver and describe_lane(saver.lane, saver.id)
  end
  lane = not (gate or turn) and lane_with_next_job(job.queue)
  return gate and describe_gate(gate, opens) or false, false, turn or lane and describe_lane(lane) or false
end
