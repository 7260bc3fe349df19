-- Finds reservations whose job no longer runs, so that its transaction is over.
-- ARGV: a cursor.
-- Reply: as that of outbox_stamps.
local page, rows = call('HSCAN', '@reservations', ARGV[1], 'COUNT', '100'), {}
for i = 1, #page[2], 2 do
  local _, adder, home, made = cmsgpack.unpack(page[2][i + 1])
  local job = load_job(adder)
  if not job or job.status ~= 'running' then rows[#rows + 1] = { page[2][i], home, now - made } end
end
return { page[1], rows }
