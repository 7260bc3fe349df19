-- Admits each row of an outbox once, however many senders try. `outbox/sending.py` explains how.

-- The longest that a relay may ask to keep its turn.
local LONGEST_TURN = 60000

-- The reply for a sender that looked at its rows under an earlier fence, and must look again.
function refusal_at_fence(fence)
  local present = call('HGET', '@outbox', 'fence') or ''
  if fence ~= present then return { present } end
end

function move_fence()
  local fence = string.format('%d', next_token())
  call('HSET', '@outbox', 'fence', fence)
  return fence
end

-- `original` is the job that made the row's own a duplicate.
function stamp_row(row, home, is_shared, original)
  call('HSET', '@stamps', row, cmsgpack.pack(home, now, is_shared == '1', original or ''))
end

-- Returns the row's database, when it was admitted, whether others may send it too, and its original; or nothing.
function stamp_of(row)
  local stamp = call('HGET', '@stamps', row)
  if stamp then return cmsgpack.unpack(stamp) end
end

-- A time that is further off than any turn was set before a step back of the clock.
function is_yet_to_come(moment)
  local left = (moment or 0) - now
  return left > 0 and left <= LONGEST_TURN
end
