-- Library functions for the files that follow, as locals because those are quicker. See decide.lua for the keys,
-- arguments and reply.
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local pack, unpack_from = struct.pack, struct.unpack
