-- ARGV: whether to drop their cursors and steps, then ids.
-- Reply: for each id 'retried', 'missing', 'expired', or the id of the job that has its unique key.
-- @once
local results, is_fresh = {}, ARGV[1] == '1'
for i = 2, #ARGV do
  local failed = failed_job(ARGV[i])
  local result = 'missing'
  if failed and failed.expires and failed.expires <= now then
    result = 'expired'
  elseif failed then
    -- From the record, so that one which has been mended gets its gates back.
    local job = from_record(failed.id, call('HGET', '@jobs', failed.id) or '')
    job.queue, job.detail, job.runs = failed.queue, true, failed.runs
    job.number, job.expires, job.spec = failed.number, failed.expires, job.spec or failed.spec
    job.spared = job.spec and job.spec.flow and true
    if failed.has_steps and not is_fresh then
      job.has_steps, job.belongings = true, failed.belongings
      job.revivals, job.revived_at = (failed.revivals or 0) + 1, now
    end
    result = admit(job) or 'retried'
    if result == 'retried' then
      unlist_failure(failed)
      call('HDEL', '@detail:' .. job.id, 'failure', 'hook_error', 'hook_status')
      if is_fresh then call('HDEL', '@detail:' .. job.id, 'cursor', 'progress') end
      if is_fresh and failed.has_steps then end_steps(failed, '0', true) end
      if job.spec and job.spec.parent then tell_parent(job.spec.parent, job.id) end
      if job.spared then member_revived(job.spec.flow, job.id) end
    end
  end
  results[i - 1] = result
end
return commit(results)
