-- Part of a list of jobs. A ready list may also name jobs that have left it.
-- ARGV: a status and a queue, or `key` and the name of a gate or of an ordered key; offset; how many.
-- Reply: ids.
local kind, name = ARGV[1], ARGV[2]
local ids, to_skip = {}, tonumber(ARGV[3])

-- Goes on with `size` entries of a key, from `first`.
local function add(command, key, first, size)
  local share = math.min(size - to_skip, ARGV[4] - #ids)
  if share > 0 then
    for _, id in ipairs(call(command, key, first + to_skip, first + to_skip + share - 1)) do ids[#ids + 1] = id end
  end
  to_skip = math.max(to_skip - size, 0)
end

if kind == 'succeeded' then
  add('LRANGE', '@recent', 0, math.huge)
elseif kind == 'blocked' then
  add('ZRANGE', '@blocked:' .. name, 0, math.huge)
elseif kind == 'key' and string.find(name, '^ordered:') then
  add('ZRANGE', '@' .. name, 1, math.huge)
elseif kind == 'key' then
  for _, line in ipairs((lines_at(name))) do add('ZRANGE', line, 0, call('ZCARD', line)) end
else
  if kind == 'ready' then add('LRANGE', '@ready:' .. name, 0, call('LLEN', '@ready:' .. name)) end
  for _, key in ipairs({ '@delayed:' .. name, '@ranked:' .. name }) do
    local due = call('ZCOUNT', key, '-inf', now_text)
    if kind == 'ready' then add('ZRANGE', key, 0, due) else add('ZRANGE', key, due, call('ZCARD', key) - due) end
  end
end
return ids
