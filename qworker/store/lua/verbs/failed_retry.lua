-- ARGV: whether to drop their cursors and steps; the moment of the question, or nothing; then ids.
-- Reply: for each id 'missing', or what `retry` returns.
-- @once
local results = {}
for i = 3, #ARGV do
  local failed = failed_job(ARGV[i], tonumber(ARGV[2]))
  results[i - 2] = failed and retry(failed, ARGV[1] == '1') or 'missing'
end
return commit(results)
