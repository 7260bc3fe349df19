-- Writes a workflow as its producer has described it, in steps of three arguments:
-- 'open' id fields, 'add' id entry, 'seal' id ''.

function takes_members(flow)
  local status = call('HGET', '@flow:' .. flow, 'status')
  return status == 'running' or status == 'held' and is_unwritten_child(flow)
end

-- Takes the steps from ARGV[i] on. What they leave unsealed fails with `owner`, unless that is empty.
-- Returns the job that made `root` a duplicate, or else ''.
function write_flow(root, owner, i)
  while ARGV[i] do
    local step, id, data = unpack(ARGV, i, i + 2)
    local key = '@flow:' .. id
    i = i + 3
    if step == 'add' then
      local entries = { data }
      while ARGV[i] == 'add' and ARGV[i + 1] == id do entries[#entries + 1], i = ARGV[i + 2], i + 3 end
      call('RPUSH', key .. ':held', unpack(entries))
      call('HINCRBY', key, 'total', #entries)
      if call('HEXISTS', key, 'collects') == 1 then
        for n, entry in ipairs(entries) do entries[n] = string.match(entry, '^%S+') end
        call('RPUSH', key .. ':members', unpack(entries))
      end
    elseif step == 'open' then
      local fields = cmsgpack.unpack(data)
      call('HSET', key, 'created', now_text, 'total', '0')
      for name, value in pairs(fields) do call('HSET', key, name, value) end
      move_flow(id, (fields.parent or fields.parent_job) and 'open_held' or 'open')
      if fields.kind == 'batch' then call('ZADD', '@batches', precise_now, key) end
      if owner ~= '' then call('HSET', '@held:' .. owner, id, 'flow') end
    else
      call('HSET', key, 'sealed', '1')
      call('HDEL', '@held:' .. owner, id)
      if id == root then start_child_flow(id) end
    end
    flag_flow(id)
  end
  commit()
  return call('HGET', '@flow:' .. root, 'duplicate') or ''
end
