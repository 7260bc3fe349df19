-- ARGV: scan cursor.
-- Reply: the next cursor, and for some groups the name, the count and the latest error.
local page = call('HSCAN', '@failed:groups', ARGV[1], 'COUNT', '500')
local groups = {}
for name, total in pairs(to_table(page[2])) do
  groups[#groups + 1] = { name, total, call('HGET', '@failed:latest', name) }
end
return { page[1], groups }
