-- Writes part of a workflow.
-- ARGV: owner, lease, term if the lease is new (all empty when this is the only part);
--   the outermost workflow; whether it exists already; then steps of three arguments:
--   'open' id fields, 'add' id entry, 'seal' id ''.
-- Reply: 'lost', 'ended', or 'ok' with the job that made a chain a duplicate and whether
--   work is left for `tidy`.
-- @once @grows
local owner, root = ARGV[1], '@flow:' .. ARGV[4]
if ARGV[5] == '1' and call('HGET', root, 'status') ~= 'running' then return { 'ended', '', 0 } end
if owner ~= '' and not enrol(owner, ARGV[2], tonumber(ARGV[3])) then return { 'lost', '', 0 } end

local i = 6
while ARGV[i] do
  local step, id = ARGV[i], ARGV[i + 1]
  local key = '@flow:' .. id
  if step == 'add' then
    local entries = {}
    while ARGV[i] == 'add' and ARGV[i + 1] == id do entries[#entries + 1], i = ARGV[i + 2], i + 3 end
    call('RPUSH', key .. ':held', unpack(entries))
    call('HINCRBY', key, 'total', #entries)
  elseif step == 'open' then
    local fields = cmsgpack.unpack(ARGV[i + 2])
    call('HSET', key, 'created', now_text, 'total', '0', 'status', fields.parent and 'held' or 'running')
    for name, value in pairs(fields) do call('HSET', key, name, value) end
    if fields.kind == 'batch' then call('ZADD', '@batches', precise_now, key) end
    if owner ~= '' then call('HSET', '@held:' .. owner, id, 'flow') end
    i = i + 3
  else
    call('HSET', key, 'sealed', '1')
    call('HDEL', '@held:' .. owner, id)
    i = i + 3
  end
  flag_flow(id)
end
commit()
return { 'ok', call('HGET', root, 'duplicate') or '', agenda.unfinished and 1 or 0 }
