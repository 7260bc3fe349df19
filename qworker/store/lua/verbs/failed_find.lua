-- Looks through part of the failed list.
-- ARGV: from and to as lexical bounds, whether newest first, the most to return,
--   text that the error must hold, then texts that the rest of the entry must hold.
-- Reply: the bound to go on from or nothing at the end, the matching ids, and how many it looked at.
local find, limit, error_text = string.find, tonumber(ARGV[4]), ARGV[5]
local size = (error_text == '' and not ARGV[6]) and limit or 2000
local command = { 'ZRANGE', '@failed', ARGV[1], ARGV[2], 'BYLEX', 'LIMIT', '0', size }
if ARGV[3] == '1' then command[#command + 1] = 'REV' end
local entries, ids = call(unpack(command)), {}
for n, entry in ipairs(entries) do
  local matches = error_text == '' or find(entry, error_text, find(entry, '\30', 1, true), true)
  for i = 6, #ARGV do matches = matches and find(entry, ARGV[i], 17, true) end
  if matches then
    ids[#ids + 1] = string.match(entry, '^[^\31]*', 17)
    if #ids == limit then return { '(' .. entry, ids, n } end
  end
end
return { #entries == size and '(' .. entries[size], ids, #entries }
