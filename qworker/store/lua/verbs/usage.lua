-- Estimates what the app's keys take, for the message of a Redis that is full.
-- Reply: how many jobs there are and how many of them have failed; then kinds of key, each
--   followed by its bytes. The kinds that have a key for each item come from a sample.
local bytes = {}
for _, kind in ipairs({ 'jobs', 'states', 'failed', 'traces' }) do
  bytes[kind] = call('MEMORY', 'USAGE', '@' .. kind) or 0
end
local sample = call('SCAN', '0', 'COUNT', '1000')[2]
local scale = call('DBSIZE') / math.max(#sample, 1)
for _, key in ipairs(sample) do
  local kind = string.sub(key, 1, #'@') == '@' and string.match(key, '^(%a+):', #'@' + 1)
  if kind then bytes[kind] = (bytes[kind] or 0) + scale * (call('MEMORY', 'USAGE', key) or 0) end
end
local sizes = {}
for kind, size in pairs(bytes) do sizes[#sizes + 1], sizes[#sizes + 2] = kind, size end
return { call('HLEN', '@jobs'), call('ZCARD', '@failed'), sizes }
