-- Finds reservations whose job no longer runs, so that its transaction is over.
-- ARGV: a cursor.
-- Reply: the next cursor, and the rows of some.
local page, rows = call('HSCAN', '@reservations', ARGV[1], 'COUNT', '100'), {}
for i = 1, #page[2], 2 do
  local job = load_job((select(2, cmsgpack.unpack(page[2][i + 1]))))
  if not job or job.status ~= 'running' then rows[#rows + 1] = page[2][i] end
end
return { page[1], rows }
