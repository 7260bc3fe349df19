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

-- A parent reads its child's results anew in every run.
function has_live_parent(key)
  local kind, parent = unpack(call('HMGET', key, 'kind', 'parent_job'))
  return kind == 'batch' and parent and call('HEXISTS', '@jobs', parent) == 1
end

function drop_results(key)
  drop_previous(key)
  if call('UNLINK', key .. ':members', key .. ':results') > 0 then give_up_belongings(string.sub(key, #'@flow:' + 1)) end
end

-- Returns whether more may be due.
function delete_expired(limit)
  local due, keys = call('ZRANGE', '@expiry', '-inf', now_text, 'BYSCORE', 'LIMIT', '0', limit), {}
  for _, key in ipairs(due) do
    local is_flow = string.sub(key, 1, #'@flow:') == '@flow:'
    if is_flow and has_live_callback(key) then
      expire_at(key, now + REPRIEVE)
    elseif is_flow and has_live_parent(key) then
      expire_at(key, now + BATCH_KEEP)
    else
      if is_flow then drop_results(key) end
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
