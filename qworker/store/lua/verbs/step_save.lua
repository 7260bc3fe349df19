-- Stores a step that a running job has finished. A repeat stores the same again.
-- ARGV: the id of a payload that was sent beside it; job, field, a packed Step, lease.
-- Reply: as that of `annotate`.
local payload, id, field, packed, lease = unpack(ARGV, 1, 5)
local job = owned_job(id, lease)
if not job then return 'lost' end
local refusal = payload ~= '' and keep_payloads(payload)
if refusal then return refusal end
write_packed_step(job, field, packed, payload ~= '' and payload)
return advice_for(job)
