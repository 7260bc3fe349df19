-- Deletes the stamps of rows that are gone, if the fence has not moved.
-- ARGV: the fence, then the rows.
-- Reply: the fence to go on with; or nothing, if it had moved.
-- @once
if refusal_at_fence(ARGV[1]) then return nil end
local was_relayed = false
for i = 2, #ARGV do
  was_relayed = was_relayed or select(3, stamp_of(ARGV[i]))
  call('HDEL', '@stamps', ARGV[i])
end
-- The producer of a row that a relay has sent may be about to send it too.
return was_relayed and move_fence() or ARGV[1]
