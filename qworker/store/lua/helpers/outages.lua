-- A lease must not run out because Redis was away, or because its clock jumped. Redis cannot see
-- either, so every script that renews or reclaims a lease is a witness: it notes that Redis is
-- there. A long quiet between two witnesses is time away, which counts against no lease.

-- A worker beats at least once a second.
local LONGEST_QUIET = 1500

local time_away = nil

-- Returns the total of all time away.
function witness()
  if time_away then return time_away end
  local seen, away = unpack(call('HMGET', '@control', 'seen', 'away'))
  local quiet = now - (seen or now)
  time_away = (away or 0) + (quiet > LONGEST_QUIET and quiet or 0)
  call('HSET', '@control', 'seen', now_text, 'away', time_away)
  if quiet < -LONGEST_QUIET then
    -- The clock has gone back. The `rewind` verb sees to the queues.
    call('HSET', '@control', 'step_back', now_text)
    for _, lease in ipairs(call('ZRANGE', '@leases', '0', '999', 'REV')) do renew_lease(lease) end
  end
  return time_away
end

-- For how long a lease that has run out has been known to have done so. A renewal forgets that.
function time_since_noticed(lease, ends)
  local noticed = tonumber(call('HGET', '@lease:' .. lease, 'noticed') or 0)
  if ends < noticed and noticed <= now then return now - noticed end
  call('HSET', '@lease:' .. lease, 'noticed', now_text)
  return 0
end

-- Whether a lease that has run out still has time, because Redis was away since its renewal.
-- That lasts one term at most, or rare callers would never see it end.
function is_excused(lease, term, ends, away_at_renewal)
  local away = witness() - (away_at_renewal or -math.huge)
  -- A very short term could run out during a quiet that is too short to be noted.
  local unnoted = math.max(LONGEST_QUIET - 0.6 * term, 0)
  return term > 0 and now <= ends + away + unnoted and time_since_noticed(lease, ends) < term
end
