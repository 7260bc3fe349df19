-- Admits an outbox row that holds part of a workflow.
-- ARGV: the ids of the payloads that were sent beside it; the fence; whether others may send it too;
--   the row's id and database; the outermost workflow; whether it exists already; then the steps.
-- Reply: as that of outbox_jobs, and whether work is left for `tidy`.
-- @once @grows
local payloads, fence, is_shared, row, home, root, exists = unpack(ARGV, 1, 7)
local stale = refusal_at_fence(fence)
if stale then return stale end
local _, admitted, _, original = stamp_of(row)
if admitted then return { fence, { { row, 1, original, '' } } } end
if exists == '1' and not takes_members(root) then
  return { fence, { { row, 0, '', 'the workflow ' .. root .. ' has ended, so it takes no more members' } } }
end
local refusal = keep_payloads(payloads)
if refusal then return refusal end

end_reservation(row)
original = write_flow(root, '', 8)
stamp_row(row, home, is_shared, original)
return { fence, { { row, 0, original, '' } }, agenda.unfinished and 1 or 0 }
