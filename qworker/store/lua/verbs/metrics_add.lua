-- Adds a runner's counters to the minute, the hour and the total.
-- ARGV: packed series → counter → amount; then ids of the latest successes.
-- @once @grows
local MOST_SERIES = 300
local minute, hour = math.floor(now / 60000), math.floor(now / 3600000)
local spans = {
  ['@metrics:minute:' .. minute] = 3720,
  ['@metrics:hour:' .. hour] = 170 * 3600,
  ['@metrics:total'] = 30 * 86400,
}
for key, keep in pairs(spans) do
  for series, amounts in pairs(cmsgpack.unpack(ARGV[1])) do
    local field = series
    if call('HEXISTS', key, field) == 0 and call('HLEN', key) >= MOST_SERIES then field = '(other) (other)' end
    local stored = call('HGET', key, field)
    local totals = stored and cmsgpack.unpack(stored) or {}
    for name, amount in pairs(amounts) do totals[name] = (totals[name] or 0) + amount end
    call('HSET', key, field, cmsgpack.pack(totals))
  end
  call('EXPIRE', key, keep)
end
if ARGV[2] then
  call('LPUSH', '@recent', unpack(ARGV, 2))
  call('LTRIM', '@recent', '0', '999')
  call('EXPIRE', '@recent', '3600')
end
return 1
