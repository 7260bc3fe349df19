-- ARGV: ids.
-- Reply: now, and for each job all that is stored, with the gate that it waits for.
local jobs = {}
for i, id in ipairs(ARGV) do
  local job, gate, opens = load_job(id), nil, nil
  if job and (job.status == 'blocked' or job.status == 'ready') then gate, opens = obstacle(job) end
  jobs[i] = describe(id)
  jobs[i][6] = gate and describe_gate(gate.name, opens) or false
  jobs[i][7] = job and job.queue and paused_until(job.queue) and 1 or 0
  jobs[i][8] = gate and string.sub(gate.name, 1, 4) == 'key:' and key_owner(job.spec.unique.key).id or false
end
return { now, jobs }
