-- Belongings are what a job with steps, or a batch that collects, has outside its own keys: large
-- values, and children. There may be many, so they are given up through the agenda, a share at a time.

-- Stands where a child has the field of its step.
local PAYLOAD = ''

-- Not by its id, since a job that starts afresh may not have given up all the old ones yet.
function belongings_of(job)
  if not job.belongings then
    job.belongings = next_order()
    save(job)
  end
  return job.belongings
end

-- Returns whether it is new.
function add_belonging(owner, id, field)
  return call('HSET', '@belongings:' .. owner, id, field) == 1
end

function give_up_belongings(owner, cancels_children)
  flag_flow((cancels_children and 'cancel:' or 'leave:') .. owner)
end

-- Does an entry of the agenda that give_up_belongings has made. Returns true if there is more to do.
function dispose_of(entry)
  local way, owner = string.match(entry, '^(%a+):(.+)')
  local key = '@belongings:' .. owner
  while budget > 0 do
    local some = call('HRANDFIELD', key, '25', 'WITHVALUES')
    if not some[1] then return false end
    for id, field in pairs(to_table(some)) do
      call('HDEL', key, id)
      budget = budget - COST_OF_JOB
      if field == PAYLOAD then drop_payload({ payload = id }) elseif way == 'cancel' then cancel(id) end
    end
  end
  return true
end
