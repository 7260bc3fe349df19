-- ARGV: how many leases to skip.
-- Reply: now, the generations, a page of leases (id, fields, and its jobs), and whether more follow.
local leases, entries = {}, 0
for i, lease in ipairs(call('ZRANGE', '@leases', ARGV[1], ARGV[1] + 999)) do
  local fields = call('HMGET', '@lease:' .. lease, 'ends', 'info', 'seen', 'term')
  leases[i] = { lease, fields, jobs_of(lease) }
  entries = entries + 5 + #leases[i][3]
  if entries >= 5000 then break end
end
return { now, call('HMGET', '@control', 'restart', 'rolling'), leases, entries >= 5000 }
