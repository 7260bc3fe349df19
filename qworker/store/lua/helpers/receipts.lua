-- Runs a verb once, however often its request arrives. The last two arguments name the receipt of
-- the connection that first sent the request, and number the request. A receipt is that number,
-- followed by the packed reply if there was one.
function once(verb)
  local number, key = table.remove(ARGV), table.remove(ARGV)
  local receipt = call('SET', key, number, 'EX', '3600', 'GET')
  if receipt and (tonumber(receipt) or tonumber(string.match(receipt, '^%d+'))) >= number + 0 then
    call('SET', key, receipt, 'KEEPTTL')
    return (cmsgpack.unpack(string.match(receipt, '^%d+ ?(.*)')))
  end
  local reply = verb()
  if type(reply) == 'table' and reply.err and not reply.is_final then
    -- The verb has refused and changed nothing, so the request may be sent again.
    call('SET', key, receipt or '0', 'KEEPTTL')
  elseif reply then
    call('SET', key, number .. ' ' .. cmsgpack.pack(reply), 'KEEPTTL')
  end
  return reply
end
