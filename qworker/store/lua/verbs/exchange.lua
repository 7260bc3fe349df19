-- Settles the runs that a runner has ended, and claims jobs for its free slots.
-- ARGV: lease, sequence number, free slots, packed Terms or nothing, packed setbacks or nothing;
--   then the id, `keep` and summary of each success.
-- Reply: verdict, now, claimed jobs, packed notes, when there is work next.
local lease, number, want, packed_terms, setbacks = unpack(ARGV, 1, 5)
local first_success = 6

local claim = open_claim(lease, number, want)
local earlier_reply = out_of_sequence(claim)
if earlier_reply then return earlier_reply end

local terms = packed_terms ~= '' and cmsgpack.unpack(packed_terms) or {}
local refunds = settle_runs(claim, setbacks, first_success)
local verdict = claim_work(claim, terms, refunds)
commit()
return close_claim(claim, plan_wait(claim, terms, verdict))
