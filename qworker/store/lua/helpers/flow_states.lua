-- A workflow's state has two parts (format/flows.py defines each value): its `status` says how
-- far it is, and its `stop` says why no more members may start. Only move_flow changes them.

-- Applies `event` to the workflow. An event that its row does not list for the present value
-- changes nothing. Returns the value that the part then has.
function move_flow(id, event)
  -- Inside the function, so that a script which moves no workflow does not build it.
  local transitions = {
    open = { 'status', { none = 'running' } },
    open_held = { 'status', { none = 'held' } },
    start = { 'status', { held = 'running', cancelled = 'running', failed = 'running' } },
    discard = { 'status', { held = 'cancelled' } },
    succeeded = { 'status', { running = 'succeeded' } },
    failed = { 'status', { running = 'failed' } },
    cancelled = { 'status', { running = 'cancelled' } },
    dropped = { 'status', { running = 'dropped' } },
    failure = { 'stop', { none = 'failure' } },
    halt = { 'stop', { none = 'halt' } },
    cancel = { 'stop', { none = 'cancel', failure = 'cancel', halt = 'cancel' } },
    resume = { 'stop', { failure = 'none', halt = 'none' } },
  }
  local key, part, moves = '@flow:' .. id, unpack(transitions[event])
  local present = call('HGET', key, part) or 'none'
  local value = moves[present] or present
  if value == 'none' then
    call('HDEL', key, part)
    return nil
  end
  if value ~= present then call('HSET', key, part, value) end
  return value
end
