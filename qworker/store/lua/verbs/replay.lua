-- Goes in place of a request that was sent again and that a full Redis has refused, with its receipt.
-- Reply: that of an earlier try, if one got through. Otherwise the refusal, which is then also the
--   reply to any earlier try that has yet to arrive.
-- @once
return { err = 'OOM no earlier try got through', is_final = true }
