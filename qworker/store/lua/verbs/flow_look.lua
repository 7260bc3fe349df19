-- ARGV: a token to signal at their ends, or nothing; then ids.
-- Reply: for each workflow its fields, and how many members have not started.
local token, flows = ARGV[1], {}
for i = 2, #ARGV do
  local key = '@flow:' .. ARGV[i]
  local fields = call(
    'HMGET', key, 'status', 'stop', 'kind', 'name', 'error', 'previous',
    'created', 'ended', 'total', 'succeeded', 'failed', 'cancelled', 'dropped'
  )
  local status = fields[1]
  if token ~= '' and (status == 'running' or status == 'held') then listen(ARGV[i], token) end
  flows[i - 1] = { fields, call('LLEN', key .. ':held') }
end
return flows
