-- Looks through part of a list of jobs.
-- ARGV: status, queue, offset, how many to look at, lower-case text to find or nothing.
-- Reply: how many it looked at, and for each match its position, id and name.
local status, queue, offset, text = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[5]
local last = offset + ARGV[4] - 1
local ids
if status == 'succeeded' then
  ids = call('LRANGE', '@recent', offset, last)
elseif status == 'ready' then
  ids = call('LRANGE', '@ready:' .. queue, offset, last)
else
  ids = call('ZRANGE', '@' .. status .. ':' .. queue, offset, last)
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
