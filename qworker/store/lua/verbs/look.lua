-- Where a job stands, for its handle.
-- ARGV: id; a token to signal at its end, or nothing.
-- Reply: status, summary, failure, progress, and the parts of the failure's traceback.
local id, token = ARGV[1], ARGV[2]
local job = load_job(id)
local failure, progress = unpack(call('HMGET', '@detail:' .. id, 'failure', 'progress'))
if not job then return { false, summary_start(id), false, progress } end
local status = visible_status(job)
if status == 'failed' then return { status, false, failure, progress, unpack(trace_of(job)) } end
if token ~= '' then
  listen(id, token)
  if not job.watched and job.queue then
    job.watched = true
    save(job)
  end
end
return { status, false, false, progress }
