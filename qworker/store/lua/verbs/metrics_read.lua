-- ARGV: names of spans: 'total', 'minute:N' or 'hour:N'.
-- Reply: each one's series and packed counters.
local spans = {}
for i, span in ipairs(ARGV) do spans[i] = call('HGETALL', '@metrics:' .. span) end
return spans
