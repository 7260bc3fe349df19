-- Looks through part of a list of jobs.
-- ARGV: status, queue, offset, how many to look at, lower-case text to find or nothing.
-- Reply: how many it looked at, and for each match its position, id and name.
local status, queue, offset, text = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[5]
local ids, to_skip = {}, offset

-- Goes on with `size` entries of a key, from `first`.
local function add(command, key, first, size)
  local share = math.min(size - to_skip, ARGV[4] - #ids)
  if share > 0 then
    for _, id in ipairs(call(command, key, first + to_skip, first + to_skip + share - 1)) do ids[#ids + 1] = id end
  end
  to_skip = math.max(to_skip - size, 0)
end

if status == 'succeeded' then
  add('LRANGE', '@recent', 0, math.huge)
elseif status == 'blocked' then
  add('ZRANGE', '@blocked:' .. queue, 0, math.huge)
else
  if status == 'ready' then add('LRANGE', '@ready:' .. queue, 0, call('LLEN', '@ready:' .. queue)) end
  for _, key in ipairs({ '@delayed:' .. queue, '@ranked:' .. queue }) do
    local due = call('ZCOUNT', key, '-inf', now_text)
    if status == 'ready' then add('ZRANGE', key, 0, due) else add('ZRANGE', key, due, call('ZCARD', key) - due) end
  end
end
local matches = {}
local bytes_left = 1000000
for i, id in ipairs(ids) do
  local record = status == 'succeeded' and summary_start(id) or call('HGET', '@jobs', id)
  if record then
    if text == '' or string.find(string.lower(id .. string.sub(record, 1, 2000)), text, 1, true) then
      matches[#matches + 1] = { offset + i, id, name_of(record) }
    end
    bytes_left = bytes_left - #record
    if bytes_left <= 0 then return { i, matches } end
  end
end
return { #ids, matches }
