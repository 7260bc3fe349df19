-- A signal only shortens a wait: every waiter also looks again by itself.
function signal(token)
  call('ZADD', '@signal:' .. token, '0', '')
  call('EXPIRE', '@signal:' .. token, '10')
end

-- Returns the key on which the caller can block until `id` ends.
function listen(id, token)
  call('SADD', '@listeners:' .. id, token)
  call('EXPIRE', '@listeners:' .. id, '10')
  return '@signal:' .. token
end

function notify(id)
  for _, token in ipairs(call('SPOP', '@listeners:' .. id, '500')) do signal(token) end
end
