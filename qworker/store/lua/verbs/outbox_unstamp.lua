-- Deletes the stamps of rows that are gone, if the fence has not moved.
-- ARGV: the fence, then the rows.
-- Reply: the fence to go on with; or nothing, if it had moved.
-- @once
if refusal_at_fence(ARGV[1]) then return nil end
local was_shared = false
for i = 2, #ARGV do
  was_shared = was_shared or select(3, stamp_of(ARGV[i]))
  call('HDEL', '@stamps', ARGV[i])
end
-- Another sender may be about to send such a row too.
return was_shared and move_fence() or ARGV[1]
