-- The clock, counters and small tools that every script may use.

local call = redis.call

local time = call('TIME')

-- Milliseconds on Redis's clock, the only one that counts. The offset is the test sandbox's.
local precise_now = time[1] * 1000 + time[2] / 1000 + CLOCK_OFFSET

local now = precise_now - precise_now % 1

-- Redis formats a number argument slowly, so hot paths pass this.
local now_text = string.format('%d', now)

local pending_counts = {}

function to_table(flat)
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

-- table.concat is slow to start.
function joined(words)
  return words[2] and table.concat(words, ' ') or words[1] or ''
end

function first_of(key)
  local first = call('ZRANGE', key, '0', '0', 'WITHSCORES')
  return first[1], tonumber(first[2])
end

-- Counts are written once, by save_counts: a job settled and another claimed cancel out.
function count(name, change)
  pending_counts[name] = (pending_counts[name] or 0) + change
end

function counted(name)
  return (call('HGET', '@counts', name) or 0) + (pending_counts[name] or 0)
end

function add_or_remove(key, field, change)
  local total = call('HINCRBY', key, field, change)
  if total <= 0 then call('HDEL', key, field) end
  return total
end

function save_counts()
  for name, change in pairs(pending_counts) do
    if change ~= 0 then add_or_remove('@counts', name, change) end
  end
end

-- Counts arrivals, so that jobs can wait in their order.
function next_order()
  return call('HINCRBY', '@control', 'order', '1')
end

-- Starts from the clock, so that it keeps growing even if Redis loses its data.
function next_token()
  call('HSETNX', '@control', 'token', now_text .. '000')
  return call('HINCRBY', '@control', 'token', '1')
end
