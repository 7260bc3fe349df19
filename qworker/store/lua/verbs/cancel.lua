-- ARGV: the id of a job or workflow.
-- Reply: 1 if it had not ended.
-- @once
return commit(cancel(ARGV[1]) and 1 or 0)
