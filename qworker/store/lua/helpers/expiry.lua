-- Keys that go at a set time. They have no TTL, which would let a volatile-* eviction policy take
-- them early.

-- For how long a workflow's expiry is put off at a time.
local REPRIEVE = 600000

function expire_at(key, moment)
  call('ZADD', '@expiry', moment, key)
end

-- A callback reads its workflow's counts, however late it runs or is retried.
function has_live_callback(key)
  for id in string.gmatch(call('HGET', key, 'fired') or '', '%S+') do
    if call('HEXISTS', '@jobs', id) == 1 then return true end
  end
end

-- Returns whether more may be due.
function delete_expired(limit)
  local due, keys = call('ZRANGE', '@expiry', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', limit), {}
  for _, key in ipairs(due) do
    local is_flow = string.sub(key, 1, #'@flow:') == '@flow:'
    if is_flow and has_live_callback(key) then
      expire_at(key, now + REPRIEVE)
    else
      if is_flow then drop_previous(key) end
      keys[#keys + 1] = key
    end
  end
  if #keys > 0 then
    call('UNLINK', unpack(keys))
    call('ZREM', '@expiry', unpack(keys))
    call('ZREM', '@batches', unpack(keys))
  end
  return #due == limit
end
