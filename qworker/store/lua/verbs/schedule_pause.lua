-- The ticks of a paused schedule pass without a job.
-- ARGV: name; 1 to pause it, or 0 to resume it.
-- @once
local name, pauses = ARGV[1], ARGV[2] == '1'
local notes = notes_of(name)
if notes.is_paused ~= pauses then pass_missed_ticks(name) end
notes.is_paused = pauses
save_notes(name, notes)
