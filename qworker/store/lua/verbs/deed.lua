-- Remembers an operator's action, so that a form which is sent again does nothing more.
-- ARGV: the action's name; for how many seconds to remember it; its outcome, or nothing as it begins.
-- Reply: as it begins, what is stored under that name already.
-- @once
local key = '@deed:' .. ARGV[1]
if ARGV[3] == '' then return call('SET', key, '', 'NX', 'GET', 'EX', ARGV[2]) end
call('SET', key, ARGV[3], 'EX', ARGV[2])
