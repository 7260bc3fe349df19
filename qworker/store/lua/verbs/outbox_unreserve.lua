-- Ends the reservations of rows that were never committed, or have been deleted unsent.
-- ARGV: the rows.
for _, row in ipairs(ARGV) do end_reservation(row) end
return commit(1)
