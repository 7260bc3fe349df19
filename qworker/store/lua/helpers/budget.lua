-- Redis serves nobody else while a script runs, so each script has a budget of work. A loop over
-- data of unknown size spends it, stops when it is gone, and tells its caller that more is left.

-- What a later step of a script gets, however much the steps before it have spent.
local LEAST_BUDGET = 50

-- Claiming or ending one job is the unit.
local COST_OF_JOB = 1

-- A look at one queue, stop, lease or workflow.
local COST_OF_LOOK = 1

-- Moving a delayed job to its ready list.
local COST_OF_PROMOTION = 0.5

-- Queueing a workflow's member, or dropping one that has not started.
local COST_OF_MEMBER = 0.4

-- Dropping the entry of a job that has left its ready list.
local COST_OF_STALE_ENTRY = 0.25

-- Counting the jobs of one line.
local COST_OF_COUNT = 0.25

-- Dropping or adding up one start of a rate limit's window.
local COST_OF_START = 0.04

-- Admitting a job that has a key, a rank or a deadline, beyond what any job costs.
local COST_OF_RULES = 1

-- Claiming a job with a large payload. Its runner fetches all of those before it begins any.
local COST_OF_PAYLOAD = 6

-- Lua hashes every string that it handles.
local COST_OF_BYTE = 0.0001

local budget = 250

-- Charges the budget for a string that the script has read, and returns it.
function paid_for(text)
  if text then budget = budget - #text * COST_OF_BYTE end
  return text
end
