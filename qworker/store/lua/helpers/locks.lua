-- A lock is a gate of one. Its owner is a running job, or else a lease of its own.

-- Callers of app.lock go before jobs, or a busy queue would never let them in.
function hand_over(name)
  if call('EXISTS', '@gate:' .. name) == 1 then return false end
  local locker = call('LPOP', '@lockers:' .. name)
  if not locker then return false end
  local holder, lease, owner = string.match(locker, '^(%S+) (%S+) (%S+)')
  grant(name, holder, lease, owner)
  signal(holder)
  return true
end

function grant(name, holder, lease, owner, token)
  local holding = { lease = lease, owner = owner, since = now, token = token or next_token() }
  call('HSET', '@gate:' .. name, holder, cmsgpack.pack(holding))
  return holding.token
end

-- Returns the fencing token, or nothing if the caller is now in line.
function acquire(name, holder, lease, owner, reentrant)
  local locker = holder .. ' ' .. lease .. ' ' .. owner
  local is_new = call('HSET', '@held:' .. owner, holder, 'lock ' .. locker .. ' ' .. name) == 1
  -- A dead holder must lose the lock even when no worker runs.
  for _, holding in pairs(holders_of(name)) do
    if holding.lease ~= lease then reclaim(holding.lease) end
  end
  local free, token = true, nil
  for other, holding in pairs(holders_of(name)) do
    if other == holder then return holding.token end
    if reentrant and holding.owner == owner then token = token or holding.token else free = false end
  end
  if free then
    call('LREM', '@lockers:' .. name, '1', locker)
    return grant(name, holder, lease, owner, token)
  end
  if is_new then call('RPUSH', '@lockers:' .. name, locker) end
end

-- Gives up a lock, or a place in its line. Returns whether the lock was held.
function unlock(owner, holder)
  local held = call('HGET', '@held:' .. owner, holder)
  if not held then return false end
  local locker, name = string.match(held, '^lock (%S+ %S+ %S+) (.*)')
  call('HDEL', '@held:' .. owner, holder)
  call('LREM', '@lockers:' .. name, '1', locker)
  return release_gate(name, holder)
end

-- A value that is being computed from older data must not be stored.
function outdate_computation(key)
  for holder, holding in pairs(holders_of('cache:' .. key)) do
    holding.outdated = true
    call('HSET', '@gate:cache:' .. key, holder, cmsgpack.pack(holding))
  end
end

function store_value(key, value, ttl, stale)
  local name = '@cache:' .. key
  call('DEL', name)
  call('HSET', name, 'value', value)
  if ttl > 0 then
    call('HSET', name, 'fresh', now + ttl)
    call('PEXPIRE', name, ttl + stale)
  end
end

-- A cached value, and whether it is still fresh.
function cached_value(key)
  local entry = call('HMGET', '@cache:' .. key, 'value', 'fresh')
  return entry[1], entry[1] and (not entry[2] or tonumber(entry[2]) > now)
end
