-- ARGV: leases that belong to no runner.
for _, lease in ipairs(ARGV) do renew_lease(lease) end
return 1
