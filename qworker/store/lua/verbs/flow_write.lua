-- Writes part of a workflow.
-- ARGV: the ids of the payloads that were sent beside it;
--   owner, lease, term if the lease is new (all empty when this is the only part);
--   the outermost workflow; whether it exists already; then the steps.
-- Reply: 'lost', 'ended', or 'ok' with the job that made a chain a duplicate and whether
--   work is left for `tidy`.
-- @once @grows
local payloads, owner, lease, term, root, exists = unpack(ARGV, 1, 6)
if exists == '1' and not takes_members(root) then return { 'ended', '', 0 } end
if owner ~= '' and not enrol(owner, lease, tonumber(term)) then return { 'lost', '', 0 } end
local refusal = keep_payloads(payloads)
if refusal then return refusal end

local original = write_flow(root, owner, 7)
return { 'ok', original, agenda.unfinished and 1 or 0 }
