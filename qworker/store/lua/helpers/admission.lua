-- Admission is the one way into a queue. It is where unique keys, debouncing and delays apply.

-- The job that has a unique key, when the key lapses, and when it was taken.
function key_owner(key)
  local entry = call('HGET', '@unique', key)
  if not entry then return nil end
  local id, lapses, taken = cmsgpack.unpack(entry)
  if lapses and lapses <= now then return nil end
  -- A job whose record was damaged ends without knowing its key.
  local job = load_job(id)
  if job and job.status ~= 'failed' then return job, lapses, taken end
end

function take_key(job)
  local unique = job.spec.unique
  call('HSET', '@unique', unique.key, cmsgpack.pack(job.id, unique.ttl and now + unique.ttl or false, now))
end

function release_key(job)
  local key = job.spec.unique.key
  local entry = call('HGET', '@unique', key)
  if entry and cmsgpack.unpack(entry) == job.id then
    call('HDEL', '@unique', key)
    open_stops('key:' .. key)
  end
end

function due_time(spec, key_taken)
  local due = spec.at or (spec.delay and now + spec.delay)
  local unique = spec.unique
  if unique and unique.wait then
    local quiet = math.min(now + unique.wait, key_taken + (unique.max_wait or math.huge))
    due = math.max(due or 0, quiet)
  end
  return due
end

-- Gives a debounced job the newer arguments. One that is already due keeps its place.
function replace(old, new, record, key_taken)
  call('HSET', '@jobs', old.id, copy_record(record, old.queue))
  drop_payload(old.spec)
  -- After a `failed retry` it may still have these, which are about the older arguments.
  if old.detail then call('HDEL', '@detail:' .. old.id, 'cursor', 'progress') end
  if old.status == 'ready' then
    old.spec = new.spec
    return save(old)
  end
  if old.status == 'delayed' then call('ZREM', '@delayed:' .. old.queue, old.id) else unpark(old) end
  local due = old.status == 'delayed' and due_time(new.spec, key_taken)
  old.spec = new.spec
  schedule(old, due)
end

-- Whether `new` has waited in an outbox since before `old` got its arguments.
function is_overtaken(new, old)
  local made = new.spec.unique.made
  return made and made < (old.spec and old.spec.unique.made or dispatched_at(record_of(old.id)) or 0)
end

-- `record` is absent for a failed job, which is stored already.
-- Returns the id of the job that made this one a duplicate, if any.
function admit(job, record, waits_for_key)
  local spec = job.spec
  if spec and spec.unique then
    local owner, _, taken = key_owner(spec.unique.key)
    if not owner then
      take_key(job)
    elseif waits_for_key then
      job.wants_key = true
    else
      if record and spec.unique.wait and not is_overtaken(job, owner) then
        replace(owner, job, record, taken)
      elseif record then
        drop_payload(spec)
      end
      return owner.id
    end
  end
  if record then call('HSET', '@jobs', job.id, record) end
  if spec and spec.hook then
    put_first(job)
  elseif spec then
    schedule(job, record and due_time(spec, now))
  else
    enqueue(job)
  end
end

function admit_new(id, body, waits_for_key)
  local record = to_record(body)
  return admit(from_record(id, record), record, waits_for_key)
end
