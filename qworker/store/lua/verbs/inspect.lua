-- ARGV: ids.
-- Reply: now, and for as many as the budget allows: the id, record, state, summary, detail and
--   traceback, the gate that it waits for, whether its queue is paused, and the job that has the
--   unique key which it waits for.
local jobs = {}
for i, id in ipairs(ARGV) do
  if budget <= 0 then break end
  local record, state = record_of(id), call('HGET', '@states', id)
  local job, gate, opens = open_job(id, record, state), nil, nil
  if job and (job.status == 'blocked' or job.status == 'ready') then gate, opens = obstacle(job) end
  local detail = call('HGETALL', '@detail:' .. id)
  for _, text in ipairs(detail) do paid_for(text) end
  jobs[i] = {
    id, record, state, summary_start(id), detail, trace_of(job),
    gate and describe_gate(gate.name, opens) or false,
    job and job.queue and paused_until(job.queue) and 1 or 0,
    gate and string.sub(gate.name, 1, 4) == 'key:' and key_owner(job.spec.unique.key).id or false,
  }
end
return { now, jobs }
