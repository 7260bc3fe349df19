-- Settles the runs that a runner has ended, and claims jobs for its free slots.
-- ARGV: lease, sequence number, free slots, packed extras or nothing (operations/exchange.py);
--   then the id, `keep` and summary of each success.
-- Reply: verdict, now, packed notes, when there is work next; then for each batch of claimed jobs
--   their number, their state, and the id and record of each.
local lease, number, want, packed = unpack(ARGV, 1, 4)
local first_success = 5

local claim = new_claim(lease, number, want)
local last_number, claimed, ends, is_outdated, recalls = read_lease(lease)
local step = number - last_number
if ends and step == 0 then return repeat_reply(claim, claimed) end
-- A gap means that Redis lost exchanges in a failover or a crash, so the two disagree on what runs.
if not ends or step ~= 1 then return reply_with(claim, 'lost') end

local extras = packed ~= '' and cmsgpack.unpack(packed) or {}
local refusal = extras.payloads and keep_payloads(extras.payloads)
if refusal then return refusal end
-- Most exchanges have no terms, and so no extras: the one empty table serves for both.
local terms = extras.terms or extras
settle_runs(claim, claimed, extras, first_success)
local is_recalled = (extras.recalls or recalls > 0) and not has_heeded(lease, extras.recalls or 0, recalls)
if is_recalled then claim.want, extras.ahead = 0, nil end
local verdict = ends <= now and 'lapsed' or is_outdated and 'restart' or claim_work(claim, terms, extras.ahead)
if is_recalled and verdict == 'ok' then verdict = 'more' end
commit()
return close_claim(claim, plan_wait(claim, terms, verdict))
