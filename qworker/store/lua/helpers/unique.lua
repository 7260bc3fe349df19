-- A unique key belongs to one pending job, and with `keep` for a while to one that has succeeded.

-- The job that has a unique key, when the key lapses, and when it was taken.
function key_owner(unique)
  local entry = call('HGET', '@unique', unique.key)
  if entry then
    local id, lapses, taken = cmsgpack.unpack(entry)
    -- A job whose record was damaged ends without knowing its key.
    local job = not (lapses and lapses <= now) and load_job(id)
    if job and job.status ~= 'failed' then return job, lapses, taken end
  end
  local kept = unique.keep and call('GET', '@kept:' .. unique.key)
  if kept then
    local id, lapses = cmsgpack.unpack(kept)
    if lapses > now then return { id = id }, lapses end
  end
end

function take_key(job)
  local unique = job.spec.unique
  call('HSET', '@unique', unique.key, cmsgpack.pack(job.id, unique.ttl and now + unique.ttl or false, now))
end

-- For a job that has waited for its key. An owner that it may pass then waits in its place.
function take_over_key(job)
  local owner = key_owner(job.spec.unique)
  if owner then
    owner.wants_key = true
    save(owner)
  end
  take_key(job)
end

function release_key(job, has_succeeded)
  local unique = job.spec.unique
  local key = unique.key
  if has_succeeded and unique.keep then
    call('SET', '@kept:' .. key, cmsgpack.pack(job.id, now + unique.keep))
    expire_at('@kept:' .. key, now + unique.keep)
  end
  local entry = call('HGET', '@unique', key)
  if entry and cmsgpack.unpack(entry) == job.id then
    call('HDEL', '@unique', key)
    open_stops('key:' .. key)
  end
end
