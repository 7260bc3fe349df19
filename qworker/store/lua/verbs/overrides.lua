-- Reply: for each override its key, scope, count, and when it ends or 0.
local overrides = {}
for field, entry in pairs(to_table(call('HGETALL', '@overrides'))) do
  local most, ends = read_override(entry)
  local scope, key = string.match(field, '^(%S+) (.*)')
  if most then overrides[#overrides + 1] = { key, scope, most, ends < math.huge and ends or 0 } end
end
return overrides
