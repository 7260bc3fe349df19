-- Reply: the latest report of a relay, and whether it is current.
local report, ends = unpack(call('HMGET', '@outbox', 'report', 'report_ends'))
return { report, is_yet_to_come(ends) }
