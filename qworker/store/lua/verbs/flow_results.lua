-- Reads a page of the results that a batch has collected, in the order of its members.
-- ARGV: batch, how many members to pass over.
-- Reply: nothing if there is no such batch; else whether it collects, and for each member its
--   summary, or nothing if it has not succeeded.
local key, offset = '@flow:' .. ARGV[1], ARGV[2]
local kind, collects = unpack(call('HMGET', key, 'kind', 'collects'))
if kind ~= 'batch' then return false end
local summaries = {}
for i, member in ipairs(call('LRANGE', key .. ':members', offset, offset + 999)) do
  if budget <= 0 then break end
  summaries[i] = paid_for(call('HGET', key .. ':results', member))
  -- Its reader fetches the large ones of a page at once.
  if result_named_by(summaries[i]).payload then budget = budget - 5 * COST_OF_PAYLOAD end
end
return { collects and 1 or 0, summaries }
