-- Writes part of a workflow.
-- ARGV: the ids of the payloads that were sent beside it;
--   owner, lease, term if the lease is new (all empty when this is the only part);
--   the outermost workflow; whether it exists already; then steps of three arguments:
--   'open' id fields, 'add' id entry, 'seal' id ''.
-- Reply: 'lost', 'ended', or 'ok' with the job that made a chain a duplicate and whether
--   work is left for `tidy`.
-- @once @grows
local payloads, owner, lease, term, root, exists = unpack(ARGV, 1, 6)
if exists == '1' and call('HGET', '@flow:' .. root, 'status') ~= 'running' then return { 'ended', '', 0 } end
if owner ~= '' and not enrol(owner, lease, tonumber(term)) then return { 'lost', '', 0 } end
local refusal = keep_payloads(payloads)
if refusal then return refusal end

local i = 7
while ARGV[i] do
  local step, id, data = unpack(ARGV, i, i + 2)
  local key = '@flow:' .. id
  i = i + 3
  if step == 'add' then
    local entries = { data }
    while ARGV[i] == 'add' and ARGV[i + 1] == id do entries[#entries + 1], i = ARGV[i + 2], i + 3 end
    call('RPUSH', key .. ':held', unpack(entries))
    call('HINCRBY', key, 'total', #entries)
  elseif step == 'open' then
    local fields = cmsgpack.unpack(data)
    call('HSET', key, 'created', now_text, 'total', '0')
    for name, value in pairs(fields) do call('HSET', key, name, value) end
    move_flow(id, fields.parent and 'open_nested' or 'open')
    if fields.kind == 'batch' then call('ZADD', '@batches', precise_now, key) end
    if owner ~= '' then call('HSET', '@held:' .. owner, id, 'flow') end
  else
    call('HSET', key, 'sealed', '1')
    call('HDEL', '@held:' .. owner, id)
  end
  flag_flow(id)
end
commit()
return { 'ok', call('HGET', '@flow:' .. root, 'duplicate') or '', agenda.unfinished and 1 or 0 }
