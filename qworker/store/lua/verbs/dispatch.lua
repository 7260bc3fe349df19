-- ARGV: the ids of the payloads that were sent beside it, then the id and body of each job.
-- Reply: for each duplicate, its own id and that of the job which has its key;
--   nothing if there is none.
-- @once @grows
local refusal = ARGV[1] ~= '' and keep_payloads(ARGV[1])
if refusal then return refusal end

local ARGV, duplicates = ARGV, nil
for i = 2, #ARGV, 2 do
  local original = admit_new(ARGV[i], ARGV[i + 1])
  if original then
    duplicates = duplicates or {}
    duplicates[#duplicates + 1] = { ARGV[i], original }
  end
end
return duplicates
