-- Gives a job a signal, which it may not have asked for yet.
-- ARGV: the id of a payload that was sent beside it; job, field, a packed Step with the value.
-- Reply: 'taken', 'late' if that step has ended, 'full' if the job has too many, or 'ended'.
-- @once @grows
local payload, id, field, packed = unpack(ARGV, 1, 4)
local job = load_job(id)
if not (job and job.queue) then return 'ended' end
local step = read_step(job, field)
-- A job that has failed because a signal did not fit takes another in its place.
if job.status == 'failed' and not (step and step.is_refused) then return 'ended' end
if not step and call('HLEN', '@steps:' .. id) >= MOST_STEPS then return 'full' end
step = step or {}
if not step.is_refused and (step.status or times_out(job, step)) then return 'late' end
local refusal = keep_payloads(payload)
if refusal then return refusal end
local sent = cmsgpack.unpack(packed)
step.status, step.ended, step.value, step.payload, step.is_refused = 'succeeded', precise_now, sent.value, sent.payload, nil
write_step(job, field, step)
if step.started then bring_news(job) end
return 'taken'
