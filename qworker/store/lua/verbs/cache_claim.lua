-- After a miss: finds the value, or who is to compute it.
-- ARGV: owner, lease, term if the lease is new, holder, key, whether a stale value will do.
-- Reply: 'value' and the value, 'held', 'wait' or 'lost'.
-- @once
local owner, lease, holder, key = ARGV[1], ARGV[2], ARGV[4], ARGV[5]
local value, is_fresh = cached_value(key)
if is_fresh then return { 'value', value } end
if not enrol(owner, lease, tonumber(ARGV[3])) then return { 'lost' } end
if acquire('cache:' .. key, holder, lease, owner) then return commit({ 'held' }) end
if value and ARGV[6] == '1' then return commit({ 'value', value }) end
return commit({ 'wait' })
