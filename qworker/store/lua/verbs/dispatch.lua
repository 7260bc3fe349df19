-- ARGV: the id and body of each job. After an id with a `+` comes the whole record instead.
-- Reply: for each duplicate, its own id and that of the job which has its key;
--   nothing if there is none.
-- @once @grows
local duplicates = {}
for i = 1, #ARGV, 2 do
  local id = ARGV[i]
  local original
  if string.sub(id, 1, 1) == '+' then
    local job = from_record(string.sub(id, 2), ARGV[i + 1])
    id, job.status, job.since = job.id, 'moving', now
    original = admit(job, ARGV[i + 1])
  else
    original = admit_new(id, ARGV[i + 1])
  end
  if original then duplicates[#duplicates + 1] = { id, original } end
end
return duplicates[1] and duplicates
