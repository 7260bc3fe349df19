-- Queues a job as the child of a running one, unless that step has its child.
-- ARGV: the id of a payload that was sent beside it; parent, lease, the step's field, the Step as JSON,
--   the child's id and body.
-- Reply: whether the lease still runs the parent.
-- @once @grows
local payload, id, lease, field, step, child, body = unpack(ARGV, 1, 7)
local parent = owned_job(id, lease)
if not parent then return 0 end
local refusal = keep_payloads(payload)
if refusal then return refusal end
if adopt(parent, field, child, step) then admit_new(child, body, true) else drop_payload(spec_in(body)) end
return 1
