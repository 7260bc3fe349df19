-- Large arguments never pass through a script. The producer writes them to a key of their own
-- just before it calls the script, and the job's spec names that key as its `payload`.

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
