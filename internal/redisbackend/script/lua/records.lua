-- Part of the general script: what its other parts read from, and write with. start.lua gives the keys, arguments and reply.
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
local found = {} -- the values that the keys had

local function ttl_until(expires)
  local ttl = expires > now and floor((expires - now) / 1000) + TTL_SLACK or 1
  return string.format('%d', min(ttl + linger, MAX_TTL))
end

local function write_record(key, value, expires)
  if expires > now then
    redis.call('SET', keys[key], value, 'PX', ttl_until(expires))
  elseif found[key] then
    redis.call('DEL', keys[key])
  end
end
