-- Retries a failed job with other arguments. If it is not retried, it keeps its old ones.
-- ARGV: the id of a payload that was sent beside it; whether to drop its cursor and steps; the
--   moment of the question; its id; the body of its new record.
-- Reply: as for failed_retry.
-- @once
local id, body = ARGV[4], ARGV[5]
local failed = failed_job(id, tonumber(ARGV[3]))
if not failed then return { 'missing' } end
local refusal = keep_payloads(ARGV[1])
if refusal then return refusal end
local result = retry(failed, ARGV[2] == '1', to_record(body, dispatched_at(record_of(id))))
if result ~= 'retried' then drop_payload(spec_in(body)) end
return commit({ result })
