-- Does a share of the work that belongs to nobody: leases that ran out, large workflows, expiry.
-- ARGV: whether to reclaim leases.
-- Reply: whether more is left, and how many jobs were reclaimed.
local reclaimed = 0
if ARGV[1] == '1' then
  for _, lease in ipairs(call('ZRANGE', '@leases', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', '1000')) do
    if budget > 0 then reclaimed = reclaimed + reclaim(lease) end
  end
end
local more = budget <= 0
for _, id in ipairs(call('SPOP', '@agenda', '20')) do flag_flow(id) end
call('ZREMRANGEBYSCORE', '@holds', '-inf', now_text)
more = delete_expired(500) or more
commit()
return { (more or call('EXISTS', '@agenda') == 1) and 1 or 0, reclaimed }
