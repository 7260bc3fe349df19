-- ARGV: a token if the caller will wait for the end or nothing, then ids.
-- Reply: for each workflow its fields, how many members have not started, and the key to block on.
local flows = {}
for i = 2, #ARGV do
  local key = '@flow:' .. ARGV[i]
  local fields = call(
    'HMGET', key, 'kind', 'name', 'status', 'stop', 'error', 'created', 'ended',
    'total', 'succeeded', 'failed', 'cancelled', 'dropped', 'previous'
  )
  local waits = ARGV[1] ~= '' and (fields[3] == 'running' or fields[3] == 'held')
  flows[i - 1] = { fields, call('LLEN', key .. ':held'), waits and listen(ARGV[i], ARGV[1]) }
end
return flows
