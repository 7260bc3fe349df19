-- Where a job stands, for its handle.
-- ARGV: id, and a token if the caller will wait for the end.
-- Reply: status, summary, failure, progress, the key to block on.
local id, token = ARGV[1], ARGV[2]
local job = load_job(id)
local failure, progress = unpack(call('HMGET', '@detail:' .. id, 'failure', 'progress'))
if not job then return { false, call('GET', '@done:' .. id), false, progress, false } end
local status = job.status == 'delayed' and job.since <= now and 'ready' or job.status
if status == 'failed' then return { status, false, failure, progress, false } end
if token and not job.watched and job.queue then
  job.watched = true
  save(job)
end
return { status, false, false, progress, token and listen(id, token) or false }
