-- Shares when the reference was last seen to count. At first that is when its successor started.
--
-- KEYS[1]  that time, in milliseconds
-- ARGV     the time as the caller knows it, or 0; the key's life in milliseconds
-- Reply    the time
local seen = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), tonumber(ARGV[1]))
if seen == 0 then seen = now end
redis.call('SET', KEYS[1], string.format('%.0f', seen), 'PX', ARGV[2])
return seen
