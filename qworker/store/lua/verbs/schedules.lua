-- ARGV: schedules.
-- Reply: when each last fired, or 0.
local times = {}
for i, name in ipairs(ARGV) do
  local entry = call('HGET', '@schedules', name)
  times[i] = entry and select(2, cmsgpack.unpack(entry)) or 0
end
return times
