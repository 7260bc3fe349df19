-- Ends a producer's hold on what it wrote. Whatever it did not seal has failed.
-- ARGV: owner, lease, the reason, then the workflows that are not sealed.
-- @once
for i = 4, #ARGV do
  if call('HDEL', '@held:' .. ARGV[1], ARGV[i]) == 1 then abandon_flow(ARGV[i], ARGV[3]) end
end
if ARGV[1] == ARGV[2] then close_lease(ARGV[2], {}) end
return commit(1)
