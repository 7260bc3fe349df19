-- The commonest messages among the failures of one job and error type.
-- ARGV: how many at most; then its groups, of which each queue has one.
-- Reply: how many failures they have in all; and for each message its digest and count, and the
--   time and failure of its latest job.
local total, messages = 0, {}
for i = 2, #ARGV do total = total + (call('HGET', '@failed:groups', ARGV[i]) or 0) end
local commonest = call('ZRANGE', messages_key(ARGV[2]), '0', ARGV[1] - 1, 'REV', 'WITHSCORES')
for i = 1, #commonest, 2 do
  local digest = commonest[i]
  local latest = call('ZRANGE', '@failed:alike', '(' .. digest .. '~', '(' .. digest, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  local at, id = string.sub(latest, #digest + 1, #digest + 16), string.sub(latest, #digest + 17)
  messages[#messages + 1] = { digest, commonest[i + 1], at, failure_of(id) }
end
return { total, messages }
