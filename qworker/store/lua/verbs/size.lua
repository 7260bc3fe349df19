-- ARGV: queues; none for all.
-- Reply: how many of their jobs are delayed, ready, blocked or running.
local total = 0
for _, queue in ipairs(ARGV[1] and ARGV or all_queues()) do
  local delayed, ready, blocked, running = queue_sizes(queue)
  total = total + delayed + ready + blocked + running
end
return total
