-- Who goes next. A lane is the jobs that have one priority and one fair key; the plain lane has
-- those with neither. Lanes compete at a venue: a queue, or a stop within it (lines.lua). The highest
-- priority goes first, and its lanes take turns. A lane's turn is a number that grows by
-- 1 / weight with each of its jobs, and the lowest is next.
--
-- Turns belong to lanes, and each venue counts its own. A number given to each job at its dispatch
-- would not do: it says nothing about a gate's line once other jobs have run on past that gate.
--
-- A lane that has run out of jobs stays until its turn comes, so that it gains nothing by leaving
-- and coming back. While the plain lane is alone at a venue, no turns are kept.

-- Sets a lane just before or after another.
local HAIR = 0.00000001

-- The part of a turn that a job takes which is only put in a line; its start will take a whole one.
-- If that were free, no other lane would start a job until a large backlog had been moved.
local PARKING_SHARE = 0.01

-- The end of the names of the lane's keys. Users' keys have no tab.
function lane_of(job)
  local spec = job.spec
  if not (spec and (spec.priority or spec.fair)) then return '' end
  return '\t' .. (spec.priority or 0) .. '\t' .. (spec.fair or '')
end

function weight_of(job)
  return job.spec and job.spec.weight or 1
end

function priority_of(lane)
  return string.match(lane, '^\t([^\t]+)') or '0'
end

-- The end of the names of the keys that the lanes of one priority share at a venue.
function level_of(venue, lane)
  return venue .. '\t' .. priority_of(lane)
end

-- A new lane comes last in the round, but within half a turn of the heaviest lane from the latest
-- start, so that no lane starts two jobs before it.
-- Without `weight`, it has waited elsewhere already, and comes first.
function join_turns(venue, lane, weight)
  local level = level_of(venue, lane)
  local key = '@turns:' .. level
  if call('ZSCORE', key, lane) then return end
  local first, turn = first_of(key)
  if weight and weight > 1 then call('ZADD', '@weights:' .. level, weight, lane) end
  if not first then
    call('ZADD', '@priorities:' .. venue, priority_of(lane), priority_of(lane))
    return call('ZADD', key, '0', lane)
  end
  if weight then
    local heaviest = call('ZRANGE', '@weights:' .. level, '-1', '-1', 'WITHSCORES')[2] or 1
    local last = call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2]
    turn = math.min((call('GET', '@latest:' .. level) or turn) + 0.5 / heaviest, last + 2 * HAIR)
  end
  call('ZADD', key, turn - HAIR, lane)
end

function take_turn(venue, lane, job)
  local level, weight = level_of(venue, lane), weight_of(job)
  local share = (job.status == 'blocked' and PARKING_SHARE or 1) / weight
  local next_turn = call('ZADD', '@turns:' .. level, 'XX', 'INCR', share == 1 and '1' or share, lane)
  call('SET', '@latest:' .. level, next_turn - share)
  if weight > 1 then call('ZADD', '@weights:' .. level, weight, lane) end
end

function leave_turns(venue, lane)
  local level = level_of(venue, lane)
  call('ZREM', '@turns:' .. level, lane)
  call('ZREM', '@weights:' .. level, lane)
  if call('EXISTS', '@turns:' .. level) == 1 then return end
  call('ZREM', '@priorities:' .. venue, priority_of(lane))
  call('DEL', '@latest:' .. level)
end

-- The lane that is next at a queue, or at one of its stops, and whether others of its priority
-- compete. It may have no jobs. Returns nothing if no turns are kept.
function lane_in_turn(queue, stop)
  local venue = stop and queue .. ' ' .. stop or queue
  local priority, lower = unpack(call('ZRANGE', '@priorities:' .. venue, '0', '1', 'REV'))
  if not priority then return nil end
  -- Plain jobs arrive without joining, so that they pay nothing for turns.
  if priority + 0 <= 0 and (stop and call('EXISTS', '@stop:' .. venue) == 1 or not stop and has_work(queue, '')) then
    join_turns(venue, '', 1)
    priority, lower = '0', lower or priority ~= '0'
  end
  local lane, rival = unpack(call('ZRANGE', '@turns:' .. venue .. '\t' .. priority, '0', '1'))
  if lane ~= '' or rival or lower then return lane, rival ~= nil end
  leave_turns(venue, '')
end
