-- Gives a job a signal, which it may not have asked for yet.
-- ARGV: the id of a payload that was sent beside it; job, field, a packed Step with the value.
-- Reply: 'taken', 'late' if that step has ended, 'full' if the job has too many, or 'ended'.
-- @once @grows
local payload, id, field, packed = unpack(ARGV, 1, 4)
local job = load_job(id)
if not (job and job.queue) then return 'ended' end
local step = read_wait(job, field)
local is_replaced = step and step.is_refused and not step.raised
-- A job that has failed because a signal did not fit takes another in its place.
if job.status == 'failed' and not is_replaced then return 'ended' end
if not step and call('HLEN', '@steps:' .. id) >= MOST_STEPS then return 'full' end
step = step or {}
if not is_replaced and (step.status or times_out(job, step)) then return 'late' end
local refusal = keep_payloads(payload)
if refusal then return refusal end
step.value, step.payload, step.is_text, step.is_refused = nil, nil, nil, nil
step.status, step.ended = 'succeeded', precise_now
write_step(job, field, with_fields(step, packed))
if step.started then bring_news(job) end
return 'taken'
