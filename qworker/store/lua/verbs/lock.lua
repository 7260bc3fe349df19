-- Takes a lock, or a place in its line.
-- ARGV: owner, lease, term if the lease is new, holder, gate.
-- Reply: 'held' and the fencing token, 'wait' or 'lost'.
-- @once
local owner, lease, holder = ARGV[1], ARGV[2], ARGV[4]
if not enrol(owner, lease, tonumber(ARGV[3])) then return { 'lost' } end
local token = acquire(ARGV[5], holder, lease, owner)
return commit(token and { 'held', token } or { 'wait' })
