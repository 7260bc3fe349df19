-- ARGV: ids.
-- Reply: now, and for each job its id, record, state, summary and detail, the gate that it waits
--   for, whether its queue is paused, and the job that has the unique key which it waits for.
local jobs = {}
for i, id in ipairs(ARGV) do
  local record, state = call('HGET', '@jobs', id), call('HGET', '@states', id)
  local job, gate, opens = open_job(id, record, state), nil, nil
  if job and (job.status == 'blocked' or job.status == 'ready') then gate, opens = obstacle(job) end
  jobs[i] = {
    id, record, state, call('GET', '@done:' .. id), call('HGETALL', '@detail:' .. id),
    gate and describe_gate(gate.name, opens) or false,
    job and job.queue and paused_until(job.queue) and 1 or 0,
    gate and string.sub(gate.name, 1, 4) == 'key:' and key_owner(job.spec.unique.key).id or false,
  }
end
return { now, jobs }
