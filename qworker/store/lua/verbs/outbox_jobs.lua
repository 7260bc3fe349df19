-- Admits the jobs of outbox rows. One that Redis refuses keeps no other out.
-- ARGV: the ids of the payloads that were sent beside it; the fence; whether others may send them too;
--   then for each row its id, its database, and its job's id and body.
-- Reply: the fence alone, if it has moved. Otherwise the fence and, for each row that was not simply
--   admitted, its id, whether it had been before, its original, and its error.
-- @once @grows
local payloads, fence, is_shared = unpack(ARGV, 1, 3)
local stale = refusal_at_fence(fence)
if stale then return stale end

local large = {}
for i = 4, #ARGV, 4 do
  local is_large = string.find(payloads, ARGV[i + 2], 1, true)
  if is_large and not stamp_of(ARGV[i]) then large[#large + 1] = ARGV[i + 2] end
end
local refusal = keep_payloads(joined(large))
if refusal then return refusal end

local function admit_at(i)
  return admit_new(ARGV[i + 2], ARGV[i + 3])
end

local remarks = {}
for i = 4, #ARGV, 4 do
  local row = ARGV[i]
  local _, admitted, _, original = stamp_of(row)
  if admitted then
    remarks[#remarks + 1] = { row, 1, original, '' }
  else
    local is_done, answer = pcall(admit_at, i)
    if is_done then stamp_row(row, ARGV[i + 1], is_shared, answer) end
    if answer then
      remarks[#remarks + 1] = { row, 0, is_done and answer or '', is_done and '' or answer.err or answer }
    end
  end
end
return { fence, remarks }
