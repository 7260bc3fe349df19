-- Lets a batch go on with the members that a failure stopped, once none is failed any more.
-- ARGV: id.
-- Reply: how many members go back to their queues.
-- @once
local key = '@flow:' .. ARGV[1]
local flow = load_flow(ARGV[1])
if not flow or flow.status ~= 'running' or flow.stop ~= 'failure' or flow.failed > 0 or flow.error then return 0 end
call('HDEL', key, 'stop', 'sweep')
call('HSET', key, 'resumed', '1')
flag_flow(flow.id)
return commit(call('LLEN', key .. ':held'))
