-- Part of the general script: what its other parts share. start.lua gives the keys, arguments and reply.
--
-- Redis builds a script's functions anew on every run. So each part is a function that builds its own, and is called when a
-- batch first needs it.
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil

-- These are by key. A table that starts with falses has room for a lone call, and need not grow.
local found, logs -- the values that the keys had; the sliding logs, if there are any
local counters = {false} -- the last view that changed each, with its value and when that expires
local records = {false, false, false} -- the others that have been read. Each has a function, encode, which gives the same two
