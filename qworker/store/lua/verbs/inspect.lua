-- ARGV: ids.
-- Reply: now, and for as many as the budget allows: the id, record, state, summary, detail and
--   traceback, three descriptions of what it waits for (helpers/waits.lua), whether its queue is
--   paused, the job that has the unique key which it waits for, and whether its worker is silent.
local jobs = {}
for i, id in ipairs(ARGV) do
  if budget <= 0 then break end
  local record, state = record_of(id), call('HGET', '@states', id)
  local job, gate, place, turn = open_job(id, record, state), false, false, false
  local is_due = job and job.queue and visible_status(job) == 'ready'
  if is_due or job and job.status == 'blocked' and not job.is_suspended then gate, place, turn = describe_wait(job) end
  local owner = gate and job.wants_key and key_owner(job.spec.unique)
  local detail = call('HGETALL', '@detail:' .. id)
  for _, text in ipairs(detail) do paid_for(text) end
  jobs[i] = {
    id, record, state, summary_start(id), detail, trace_of(job),
    gate, place, turn,
    job and job.queue and paused_until(job.queue) and 1 or 0,
    owner and not owner.is_following and owner.id or false,
    job and job.lease and is_silent(job.lease) and 1 or 0,
  }
end
return { now, jobs }
