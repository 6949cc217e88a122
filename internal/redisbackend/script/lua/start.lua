-- How both scripts start. Each decides a batch of requests, one after another and each in one step, as store.Apply does.
--
-- KEYS   the keys, each once. A script for a whole Cluster node declares none, and has them first in ARGV
-- ARGV   last, the input: a header, the distinct actions, and the requests. input.go describes them
-- Reply  a MessagePack array: the time, the notes, how many requests passed, and the values that the keys had. That is
--        false for none, and true for a key whose requests were left undone. The caller works out every answer from these,
--        which keeps that work off Redis's one core. For one declared key, the plain script spares Redis the encoder too:
--        it replies with the three numbers as doubles, and then the value
--
-- Names in capitals are numbers that script.go fills in. All keys are read before any is written, and Redis refuses a
-- script's first write or none. If that is for lack of memory, the error must not start with OOM, which twemproxy takes for
-- a dead server.
local unpack_from, pack = struct.unpack, struct.pack
local input = ARGV[#ARGV]
local keys = KEYS[1] and KEYS or ARGV
local now, linger, first_request, key_count = unpack_from('<ddI4H', input)
local notes, passes = 0, 0
if linger == 0 then
  local time = redis.pcall('TIME')
  if time[1] then now = time[1] * 1e6 + time[2] else notes = NO_TIME end
end
