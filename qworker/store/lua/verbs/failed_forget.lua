-- ARGV: the moment of the question, or nothing; then ids.
-- Reply: how many were on the failed list.
-- @once
local forgotten = 0
for _, id in ipairs({ unpack(ARGV, 2) }) do
  local job = failed_job(id, tonumber(ARGV[1]))
  if job then
    unlist_failure(job)
    if job.number then leave_key(job) end
    erase({ id })
    drop_payload(job.spec)
    call('DEL', '@detail:' .. id, '@output:' .. id)
    if job.has_steps then end_steps(job, '0') end
    if job.spec and job.spec.flow then member_forgotten(job.spec.flow) end
    forgotten = forgotten + 1
  end
end
return commit(forgotten)
