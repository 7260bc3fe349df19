-- A waiting caller blocks on the key of its token. A signal only shortens a wait: every waiter
-- also looks again by itself, well within this many seconds.
local SIGNAL_KEEP = '90'

-- `subject` tells a caller that waits for many things which of them has ended.
function signal(token, subject)
  call('ZADD', '@signal:' .. token, '0', subject or '')
  call('EXPIRE', '@signal:' .. token, SIGNAL_KEEP)
end

-- Has `token` signalled when the job or workflow `id` ends.
function listen(id, token)
  call('SADD', '@listeners:' .. id, token)
  call('EXPIRE', '@listeners:' .. id, SIGNAL_KEEP)
end

function notify(id)
  for _, token in ipairs(call('SPOP', '@listeners:' .. id, '500')) do signal(token, id) end
end
