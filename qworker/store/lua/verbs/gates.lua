-- ARGV: ids of leases and running jobs.
-- Reply: for how many of them the budget reached, and a packed description of each gate of theirs.
local seen, gates = {}, {}

local function add(name)
  if name and not seen[name] and call('EXISTS', '@gate:' .. name) == 1 then
    seen[name], gates[#gates + 1] = true, describe_gate({ name = name })
  end
end

for i, owner in ipairs(ARGV) do
  if budget <= 0 then return { i - 1, gates } end
  local job = load_job(owner)
  for _, gate in ipairs(job and job.has_gates and job.spec.gates or {}) do add(gate.name) end
  for _, held in ipairs(call('HVALS', '@held:' .. owner)) do add(string.match(held, '^lock %S+ %S+ %S+ (.*)')) end
end
return { #ARGV, gates }
