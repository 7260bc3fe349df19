-- Runs a verb once, however often its request arrives. The last two arguments name the
-- connection that first sent the request, and number the request.
function once(verb)
  local number = tonumber(table.remove(ARGV))
  local key = '@receipt:' .. table.remove(ARGV)
  local receipt = call('GET', key)
  if receipt then
    local last, reply = cmsgpack.unpack(receipt)
    if last >= number then return reply end
  end
  local reply = verb()
  call('SET', key, cmsgpack.pack(number, reply), 'EX', '3600')
  return reply
end
