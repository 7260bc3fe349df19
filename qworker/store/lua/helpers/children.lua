-- A child is a job or workflow that one step of a job, its parent, has dispatched and waits for.

-- `json` is the new Step. Returns false if the step has its child already.
function adopt(parent, field, child, json)
  if read_step(parent, field) then return false end
  add_belonging(belongings_of(parent), child, field)
  local step = cjson.decode(json)
  step.child, step.started = child, precise_now
  write_step(parent, field, step)
  return true
end

-- Tells a parent how its child has ended, or with no status, that it is being retried.
-- `value` is the summary of a success, or the failure that has made the child fail.
function tell_parent(parent_id, child_id, status, value)
  local parent = load_job(parent_id)
  local field = parent and parent.belongings and call('HGET', '@belongings:' .. parent.belongings, child_id)
  local step = field and read_step(parent, field)
  if not step or step.status == 'succeeded' or step.raised then return end
  step.status, step.ended, step.value = status, status and precise_now, value or nil
  step.payload = status == 'succeeded' and result_named_by(value).payload or nil
  share_payload(step)
  write_step(parent, field, step)
  if status then bring_news(parent) end
end

function is_unwritten_child(flow)
  return call('HEXISTS', '@flow:' .. flow, 'field') == 1
end

function failure_of(id)
  return id and call('HGET', '@detail:' .. id, 'failure')
end

-- A child workflow is held until all of it is written. So if its parent's run is cut short
-- before that, none of it has started, and the next run writes it anew.
function start_child_flow(id)
  local parent, field, step = unpack(call('HMGET', '@flow:' .. id, 'parent_job', 'field', 'step'))
  if not field then return end
  call('HDEL', '@flow:' .. id, 'field', 'step')
  move_flow(id, adopt(load_job(parent), field, id, step) and 'start' or 'cancel')
end
