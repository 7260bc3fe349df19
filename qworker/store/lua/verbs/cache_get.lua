-- ARGV: key.
-- Reply: the value, if it is fresh.
local value, is_fresh = cached_value(ARGV[1])
return is_fresh and value
