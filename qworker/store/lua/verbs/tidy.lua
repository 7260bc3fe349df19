-- Does a share of the work that belongs to nobody: leases that ran out, large workflows, expiry,
-- and the timeouts of jobs that wait for a signal.
-- ARGV: whether to reclaim leases; a step back of the clock for which the caller has rewound the queues.
-- Reply: whether more is left; how many jobs were reclaimed; whether any wait under a lease that
--   is excused; whether there is a sweep to do; a step back that is yet to be seen to;
--   whether the `expire` verb has work.
local reclaimed, is_in_doubt = 0, false
for _, lease in ipairs(call('ZRANGE', '@leases', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '1000')) do
  if ARGV[1] == '1' and budget > 0 then reclaimed = reclaimed + reclaim(lease) end
  is_in_doubt = is_in_doubt or jobs_of(lease)[1] ~= nil
end
local more = budget <= 0
for _, id in ipairs(call('SPOP', '@agenda', '20')) do
  call('SREM', '@resuming', id)
  flag_flow(id)
end
call('ZREMRANGEBYSCORE', '@holds', '-inf', now_text)
drop_ended_overrides()
more = delete_expired(500) or more
more = wake_timed_out() or more
commit()
if call('HGET', '@control', 'step_back') == ARGV[2] then call('HDEL', '@control', 'step_back') end
return {
  more or call('EXISTS', '@agenda') == 1,
  reclaimed,
  is_in_doubt,
  call('EXISTS', '@sweeps') + call('HEXISTS', '@control', 'sweep'),
  call('HGET', '@control', 'step_back'),
  has_due_deadline(),
}
