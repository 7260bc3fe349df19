-- ARGV: owner, lease, holder.
-- Reply: 1 if the lock was held.
-- @once
local held = unlock(ARGV[1], ARGV[3])
if ARGV[1] == ARGV[2] then close_lease(ARGV[2], {}) end
call('DEL', '@signal:' .. ARGV[3])
return commit(held and 1 or 0)
