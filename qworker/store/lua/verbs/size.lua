-- ARGV: a cursor for scan_queues; or nothing, and then queues.
-- Reply: the next cursor; then queues, each followed by how many of its jobs are delayed, ready,
--   blocked or running.
local names, cursor = { unpack(ARGV, 2) }, false
if ARGV[1] ~= '' then names, cursor = scan_queues(ARGV[1]) end
local sizes = {}
for i, queue in ipairs(names) do
  local delayed, ready, blocked, running = queue_sizes(queue)
  sizes[2 * i - 1], sizes[2 * i] = queue, delayed + ready + blocked + running
end
return { cursor, sizes }
