-- ARGV: a token to signal at their ends, or nothing; then ids.
-- Reply: for each workflow its fields, and how many members have not started. A chain's result may
--   be large, so it comes only for one that is asked for alone, and has succeeded.
local token, flows = ARGV[1], {}
for i = 2, #ARGV do
  local key = '@flow:' .. ARGV[i]
  local fields = call(
    'HMGET', key, 'status', 'stop', 'kind', 'name', 'error', 'parent',
    'created', 'ended', 'total', 'succeeded', 'failed', 'cancelled', 'dropped'
  )
  local status = fields[1]
  if token ~= '' and (status == 'running' or status == 'held') then listen(ARGV[i], token) end
  local result = #ARGV == 2 and status == 'succeeded' and call('HGET', key, 'previous')
  flows[i - 1] = { fields, call('LLEN', key .. ':held'), result }
end
return flows
