-- Stores a step that a running job has finished. A repeat stores the same again.
-- ARGV: the id of a payload that was sent beside it; job, field, a packed Step, lease, and for how
--   many milliseconds the step ran.
-- Reply: as that of `annotate`.
local payload, id, field, packed, lease, runtime = unpack(ARGV, 1, 6)
local job = owned_job(id, lease)
if not job then return 'lost' end
local refusal = payload ~= '' and keep_payloads(payload)
if refusal then return refusal end
local step = cmsgpack.unpack(packed)
step.started, step.ended = precise_now - runtime, precise_now
write_step(job, field, step)
return advice_for(job)
