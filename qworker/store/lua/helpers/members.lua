-- What a workflow's members tell it. flows.lua decides what follows.

-- Workflows to look at before this script ends, and belongings to give up.
local agenda = {}

function flag_flow(id)
  if not agenda[id] then agenda[id], agenda[#agenda + 1] = true, id end
end

-- Why the job's workflow lets no more members start, if it does not.
function is_halted(job)
  local flow = job.spec and job.spec.flow
  return flow and not job.spared and call('HGET', '@flow:' .. flow, 'stop')
end

-- Shelving puts a member back among those that have not started. Returns whether it did.
function shelve(job)
  local reason = is_halted(job)
  local body = reason and reason ~= 'cancel' and body_of(record_of(job.id))
  if not body then return false end
  call('LPUSH', '@flow:' .. job.spec.flow .. ':held', job.id .. ' ' .. body)
  if job.number or job.expires then
    call('HSET', '@shelved', job.id, cmsgpack.pack({ number = job.number, expires = job.expires, flow = job.spec.flow }))
  end
  return true
end

-- What a shelved member keeps: its place at its ordered key, and its deadline.
function shelved_state(id)
  local kept = call('HGET', '@shelved', id)
  return kept and cmsgpack.unpack(kept)
end

-- For a member that leaves the `held` list.
function unshelve(job)
  local kept = (job.spec.ordered or job.spec.expires or job.spec.expires_at) and shelved_state(job.id)
  if not kept then return end
  job.number, job.expires = kept.number, kept.expires
  call('HDEL', '@shelved', job.id)
end

function collect(flow, member, summary)
  local result = result_named_by(summary)
  -- Several members may have the same, since an empty chain passes on what it was given.
  if result.payload and add_belonging(flow, result.payload, PAYLOAD) then share_payload(result) end
  call('HSET', '@flow:' .. flow .. ':results', member, summary)
end

-- `result` is the summary of a success, which a link passes on.
function member_ended(flow, member, status, result, is_link)
  local key = '@flow:' .. flow
  call('SREM', key .. ':live', member)
  if status == 'duplicate' then
    call('HINCRBY', key, 'total', '-1')
  elseif status ~= 'shelved' then
    call('HINCRBY', key, status, '1')
  end
  if status == 'succeeded' then
    if is_link then
      set_previous(key, result)
    elseif call('HEXISTS', key, 'collects') == 1 then
      collect(flow, member, result)
    end
    if call('EXISTS', key .. ':live') == 1 then return end
  elseif status == 'failed' then
    call('HINCRBY', key, 'unresolved', '1')
    call('HSET', key, 'culprit', call('HGET', '@flow:' .. member, 'culprit') or member)
    if not call('HGET', key, 'tolerant') then move_flow(flow, 'failure') end
  end
  flag_flow(flow)
end

-- Lets the members that a failure stopped go on.
function resume_flow(id)
  move_flow(id, 'resume')
  call('HDEL', '@flow:' .. id, 'sweep')
  call('HSET', '@flow:' .. id, 'resumed', '1')
  flag_flow(id)
end

-- A failed member is under way again, and so is each workflow that its failure ended.
function member_revived(flow, member)
  local key = '@flow:' .. flow
  local stop, parent, reported, problem, parent_job =
    unpack(call('HMGET', key, 'stop', 'parent', 'reported', 'error', 'parent_job'))
  local failed = call('HINCRBY', key, 'failed', '-1')
  call('HINCRBY', key, 'unresolved', '-1')
  call('SADD', key .. ':live', member)
  move_flow(flow, 'start')
  call('HDEL', key, 'ended')
  if failed == 0 and stop ~= 'cancel' and not problem then resume_flow(flow) end
  if parent_job then tell_parent(parent_job, flow) end
  if reported == 'failed' then
    call('HDEL', key, 'reported')
    member_revived(parent, flow)
  end
end

function member_forgotten(flow)
  call('HINCRBY', '@flow:' .. flow, 'unresolved', '-1')
  flag_flow(flow)
end

-- `reason` is 'cancel', or 'halt' when a failure in the workflow around it may yet be retried.
function stop_flow(id, reason)
  move_flow(id, reason)
  call('HDEL', '@flow:' .. id, 'sweep')
  flag_flow(id)
end

function abandon_flow(id, reason)
  local key = '@flow:' .. id
  if call('EXISTS', key) == 0 then return end
  if is_unwritten_child(id) then return stop_flow(id, 'cancel') end
  call('HSET', key, 'error', reason, 'sealed', '1')
  if not call('HGET', key, 'tolerant') then move_flow(id, 'failure') end
  flag_flow(id)
end
