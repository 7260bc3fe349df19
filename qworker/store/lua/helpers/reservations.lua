-- A reservation stands in for members that a job has added to a batch within a transaction. It is
-- named after their last outbox row, and counts as a member under way, so the batch cannot end.

function reserve(row, home, flow, job)
  if not takes_members(flow) then return end
  call('HSET', '@reservations', row, cmsgpack.pack(flow, job, home, now))
  call('SADD', '@flow:' .. flow .. ':live', row)
end

-- For a row that is admitted, or never will be. It need not have a reservation.
function end_reservation(row)
  local reservation = call('HGET', '@reservations', row)
  if not reservation then return end
  local flow = cmsgpack.unpack(reservation)
  call('HDEL', '@reservations', row)
  call('SREM', '@flow:' .. flow .. ':live', row)
  flag_flow(flow)
end
