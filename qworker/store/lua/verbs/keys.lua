-- Describes keys for an operator.
-- ARGV: names of gates, and `ordered:K` for an ordered key.
-- Reply: for how many of them the budget reached, and a packed GateState for each that is in use.
local described = {}

local function describe_ordered(name)
  local head, size = first_of('@' .. name), call('ZCARD', '@' .. name)
  if not head then return nil end
  local job = load_job(head)
  local facts = { head = head, head_status = job and visible_status(job) or 'blocked', waiting = size - 1 }
  return describe_gate({ name = name }, nil, facts)
end

local function describe_unique(name, key)
  local job, lapses = key_owner({ key = key, keep = true })
  local facts = job and { head = job.id, head_status = job.status and visible_status(job) or 'succeeded' }
  return job and describe_gate({ name = name }, lapses, facts)
end

-- The first job that waits knows the limit's count, and what a start costs.
local function describe_limit(name, kind)
  local line = lines_at(name)[1]
  local first, gate = line and load_job((first_of(line))), { name = name, count = 1 }
  local opens, facts = held_until(name), {}
  for _, own in ipairs(first and first.spec.gates or {}) do
    if own.name == name then gate, facts.count, opens = own, own.count, select(2, is_closed(own)) end
  end
  if kind == 'rate' then
    facts.used = window({ name = name, per = scope_of(name) + 0 }, math.huge)
  elseif kind == 'breaker' then
    local cools = tonumber(call('HGET', '@' .. name, 'cools') or '')
    facts.is_tripped, opens = cools ~= nil, cools and cools > now and cools or opens
  end
  local is_in_use = first or opens or facts.is_tripped or (facts.used or 0) > 0
  return is_in_use and describe_gate(gate, opens, facts)
end

for i, name in ipairs(ARGV) do
  if budget <= 0 then return { i - 1, described } end
  local kind, key = string.match(name, '^(%a+):(.*)')
  local describe = kind == 'ordered' and describe_ordered or kind == 'key' and describe_unique or describe_limit
  described[#described + 1] = describe(name, kind == 'key' and key or kind) or nil
  budget = budget - COST_OF_LOOK
end
return { #ARGV, described }
