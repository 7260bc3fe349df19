-- ARGV: how many leases to skip.
-- Reply: now, the restart flags, and a page of leases: id, fields, and its jobs.
local leases = {}
for i, lease in ipairs(call('ZRANGE', '@leases', ARGV[1], ARGV[1] + 999)) do
  local fields = call('HMGET', '@lease:' .. lease, 'ends', 'info', 'seen')
  leases[i] = { lease, fields, jobs_of(lease) }
end
return { now, call('HMGET', '@control', 'restart', 'rolling'), leases }
