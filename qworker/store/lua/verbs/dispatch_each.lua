-- Queues the jobs of callers that share a round trip. One that Redis refuses keeps no other out.
-- ARGV: the id and body of each job.
-- Reply: for each duplicate, its own id and that of the job which has its key; for each job that
--   was refused, its id, nothing, and the error. Nothing if there is neither.
-- @once @grows
local function admit_at(i)
  return admit_new(ARGV[i], ARGV[i + 1])
end

local remarks = {}
for i = 1, #ARGV, 2 do
  local is_done, answer = pcall(admit_at, i)
  if answer then remarks[#remarks + 1] = { ARGV[i], is_done and answer, not is_done and (answer.err or answer) } end
end
return remarks[1] and remarks
