-- One step of keeping the history. ARGV[1] names it, and ARGV[2] is the key's life in milliseconds.
--
--        KEYS[1]                                    further ARGV                   Reply
-- turn   the place in the ring that was last given  how many places there are      the next place
-- put    the ring: a hash from a place to an entry  a place and its entry          1
-- read   the ring                                                                  each place and its entry
-- claim  a hash of the replicas that made a change  a replica and its uptime (ms)  1 if it wins; see history.Claim
local key, step, life = KEYS[1], ARGV[1], ARGV[2]

if step == 'read' then
  return redis.call('hgetall', key)
end

-- Each step deletes first. Redis allows that when it is out of memory, and then lets the rest of the script write too.
if step == 'turn' then
  local place = ((tonumber(redis.call('get', key)) or 0) + 1) % tonumber(ARGV[3])
  redis.call('del', key)
  redis.call('set', key, place, 'px', life)
  return place
elseif step == 'put' then
  redis.call('hdel', key, ARGV[3])
  redis.call('hset', key, ARGV[3], ARGV[4])
  return redis.call('pexpire', key, life)
end

local replica, uptime, left = ARGV[3], tonumber(ARGV[4]), redis.call('pttl', key)
if left > 0 and life - left <= uptime and redis.call('hdel', key, replica) == 0 then
  redis.call('hset', key, replica, '')
  return 0
end
redis.call('del', key)
redis.call('hset', key, replica, '')
return redis.call('pexpire', key, life)
