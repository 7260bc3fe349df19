-- Takes a lock from a holder outside any job, which learns of that when it lets go.
-- ARGV: gate, the holder's fencing token.
-- Reply: 1 if that holder had it.
-- @once
for holder, holding in pairs(holders_of(ARGV[1])) do
  if holding.owner == holding.lease and holding.token == ARGV[2] + 0 then
    return commit(unlock(holding.owner, holder) and 1 or 0)
  end
end
return 0
