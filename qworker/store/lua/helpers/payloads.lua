-- Large arguments and results never pass through a script. The producer writes arguments to a key
-- of their own just before it calls the script, and the job's spec names that key as its `payload`.

-- In bytes, as in format/records.py.
local LARGE_PAYLOAD = '32000'

-- A payload is written with an expiry, in case its script never runs. This lifts the expiry from
-- those in `ids`. Returns an error reply, having changed nothing, if one is not there.
function keep_payloads(ids)
  for id in string.gmatch(ids, '%S+') do
    if call('EXISTS', '@payload:' .. id) == 0 then return redis.error_reply('TRYAGAIN a payload has gone') end
  end
  for id in string.gmatch(ids, '%S+') do
    -- Only the first can fail, and only for want of the permission.
    if type(redis.pcall('PERSIST', '@payload:' .. id)) == 'table' then
      return redis.error_reply('NOPERM large arguments need the command PERSIST; add +persist')
    end
  end
end

-- A failure hook uses its job's payload, and either may end first.
function share_payload(spec)
  if spec.payload then call('HINCRBY', '@payload_sharers', spec.payload, '1') end
end

function drop_payload(spec)
  local id = spec and spec.payload
  if id and add_or_remove('@payload_sharers', id, -1) < 0 then call('UNLINK', '@payload:' .. id) end
end

-- A summary, cut just past the size from which a result is large. Its reader fetches the rest.
function summary_start(id)
  local start = call('GETRANGE', '@done:' .. id, '0', LARGE_PAYLOAD)
  return start ~= '' and paid_for(start)
end

-- A link's large result is stored as a payload, and a short summary that names it is passed on.
-- Returns a spec that stands for that payload.
function result_named_by(summary)
  return { payload = string.match(summary or '', '^[^\n]* in:(%w+)\n') }
end

-- Gives a workflow the result that its next members will see.
function set_previous(key, summary)
  share_payload(result_named_by(summary))
  drop_previous(key)
  call('HSET', key, 'previous', summary)
end

function drop_previous(key)
  drop_payload(result_named_by(call('HGET', key, 'previous')))
end
