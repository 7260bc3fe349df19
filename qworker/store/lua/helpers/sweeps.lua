-- Work over any number of queues. A script does a first share, and leaves a sweep for the rest,
-- which workers carry out with the `sweep` verb. A sweep's subject is a gate, or `*` for all queues.

local QUEUES_PER_SCAN = 100

-- Some of the app's queues, and the cursor to go on from, if any are left. The first cursor is '0'.
-- A queue may come up again in a later call.
function scan_queues(cursor)
  local names, set, at = {}, string.match(cursor, '^(%a*)(%d+)')
  -- `active` first, because a queue enters `queues` only as it leaves there.
  if set == '' then set = 'active' end
  while set and #names < QUEUES_PER_SCAN do
    local page = call('ZSCAN', '@' .. set, at, 'COUNT', QUEUES_PER_SCAN / 2)
    for i = 1, #page[2], 2 do
      local name = page[2][i]
      if not names[name] then names[name], names[#names + 1] = true, name end
    end
    at = page[1]
    if at == '0' then set = set == 'active' and 'queues' end
  end
  return names, set and set .. at
end

-- Wakes a share of the queues that a sweep is for. Returns the cursor to go on from, if any.
function sweep_share(subject, cursor)
  if subject == '*' then
    local names, rest = scan_queues(cursor)
    for _, queue in ipairs(names) do wake(queue) end
    return rest
  end
  local page = call('SSCAN', '@waiters:' .. subject, cursor, 'COUNT', QUEUES_PER_SCAN)
  open_waiters(subject, page[2])
  return page[1] ~= '0' and page[1]
end

function wake_all()
  if sweep_share('*', '0') then call('SADD', '@sweeps', '*') end
end
