-- ARGV: a cursor.
-- Reply: the next cursor; and for some stamps each one's row, database and age.
local page, stamps = call('HSCAN', '@stamps', ARGV[1], 'COUNT', '500'), {}
for i = 1, #page[2], 2 do
  local home, admitted = cmsgpack.unpack(page[2][i + 1])
  stamps[#stamps + 1] = { page[2][i], home, now - admitted }
end
return { page[1], stamps }
