-- Admission is the one way into a queue. It is where unique and ordered keys, debouncing, delays
-- and deadlines apply.

function due_time(spec, key_taken)
  local due = spec.at or (spec.delay and (spec.made or now) + spec.delay)
  local unique = spec.unique
  if unique and unique.wait then
    local quiet = math.min((spec.made or now) + unique.wait, key_taken + (unique.max_wait or math.huge))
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
  if old.has_steps and old.runs then end_steps(old, '0', true) end
  local due = old.status == 'delayed' and due_time(new.spec, key_taken)
  local keeps_place = old.status == 'ready' and lane_of(old) == lane_of(new)
  if not keeps_place then leave_place(old) end
  if old.expires then call('ZREM', '@deadlines', old.id) end
  new.spec.schedule = new.spec.schedule or old.spec and old.spec.schedule
  old.spec, old.expires = new.spec, nil
  set_deadline(old, due)
  if keeps_place then save(old) else schedule(old, due) end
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
    local owner, _, taken = key_owner(spec.unique)
    if not owner then
      take_key(job)
    elseif not record and spec.holds and owner.is_following then
      -- The owner may be waiting for this failed job to be retried.
      take_over_key(job)
    elseif waits_for_key then
      job.wants_key = true
    else
      -- The owner may be from before a deploy that made the job debounced.
      local may_replace = spec.unique.wait and owner.status ~= 'running' and not owner.number
      if record and may_replace and not is_overtaken(job, owner) then
        replace(owner, job, record, taken)
      elseif record then
        drop_payload(spec)
      end
      return owner.id
    end
  end
  if record then call('HSET', '@jobs', job.id, record) end
  if not spec then
    enqueue(job)
  elseif spec.hook then
    if spec.is_leisurely then enqueue(job) else put_first(job) end
  else
    if spec.unique or spec.ordered or spec.fair or spec.priority or spec.expires then budget = budget - COST_OF_RULES end
    local due = record and due_time(spec, now)
    set_deadline(job, due)
    if not (spec.ordered and join_key(job, due)) then schedule(job, due) end
  end
end

function admit_new(id, body, waits_for_key)
  local record = to_record(body)
  return admit(from_record(id, record), record, waits_for_key)
end
