-- For the test sandbox: ages the keys that expire by themselves, or deletes every key.
-- ARGV: scan cursor, milliseconds or -1 to delete.
-- Reply: the next cursor.
local span = tonumber(ARGV[2])
local page = call('SCAN', ARGV[1], 'MATCH', '@*', 'COUNT', '100000')
for _, key in ipairs(page[2]) do
  local left = call('PTTL', key)
  if span < 0 then
    call('DEL', key)
  elseif left >= 0 then
    -- Whoever waits for an end lives in real time, and must look again to be told of it.
    if left <= span and string.find(key, '@listeners:', 1, true) then notify(string.sub(key, #'@listeners:' + 1)) end
    call('PEXPIRE', key, left - span)
  end
end
-- Those who hold leases are alive, and would have renewed them all along.
for _, lease in ipairs(call('ZRANGE', '@leases', '0', '-1')) do renew_lease(lease) end
return page[1]
