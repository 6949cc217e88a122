-- The general script, which takes every operation: it reads the keys, has apply.lua decide each request, and writes what has
-- changed. start.lua gives the keys, arguments and reply, where a long log's value is what logs.lua makes of it.
local reading, full = input:byte(GENERAL_HEADER_AT, GENERAL_HEADER_AT + 1)
local any_undone = false

if reading == READ_TOGETHER then
  found = redis.call('MGET', unpack(keys))
else
  found = {}
  local open_log
  for key = 1, key_count do
    local value
    if input:byte(KEY_KINDS_AT + key - 1) % 2 == LOG_KEY then
      open_log, logs = open_log or make_log_opener(), logs or {}
      value, logs[key] = open_log(keys[key])
    else
      value = redis.pcall('GET', keys[key])
    end
    if value and value.err then
      if value.err:find('WRONGTYPE') then value = false elseif keys == ARGV then value, any_undone = true, true else return value end
    end
    found[key] = value
  end
end

-- A Redis that is full takes a script's writes only once one of them has been of a kind that cannot grow its memory.
if full == 1 then
  redis.call('PEXPIRE', keys[1], 'MAX_TTL', 'NX') -- Every key has an expiry, so this changes nothing.
  for key = 1, key_count do
    local spent = input:byte(KEY_KINDS_AT + key - 1) >= SPENT_KEY
    if spent and (found[key] == false or found[key] == '') then found[key], any_undone = true, true end
  end
end

local apply, position = make_apply(), first_request
while position < #input do
  local count, refused, quota_full, quota_fits, delivers, repeats, first = unpack_from('<HBBBBB', input, position)
  position = first + count * GENERAL_STEP
  local undone = false
  if any_undone then
    for step = first, position - 1, GENERAL_STEP do undone = undone or found[unpack_from('<H', input, step)] == true end
  end
  if not undone and apply(first, position - 1, refused == 1, quota_full == 1, quota_fits == 1, delivers == 1, repeats == 1) then
    passes = passes + 1
  end
end

local function write_keys()
  local printed_expiry, ttl_text -- Printing a number is slow, and a batch's records often expire together.
  local function ttl_until(expires)
    if expires ~= printed_expiry then
      local ttl = expires > now and (expires - now) / 1000 + TTL_SLACK or 1
      printed_expiry, ttl_text = expires, string.format('%d', ttl < MAX_TTL and ttl - ttl % 1 + linger or MAX_TTL)
    end
    return ttl_text
  end

  for key, s in pairs(counters) do -- These go first, so that a deletion does not open a full Redis to them.
    if s and s.log then
      s.log.write(s.value, ttl_until(s.expires))
    elseif s then
      redis.call('SET', keys[key], s.value, 'PX', ttl_until(s.expires))
    end
  end
  for key, record in pairs(records) do
    if record and record.changed then
      local value, expires = record:encode()
      if expires > now then
        redis.call('SET', keys[key], value, 'PX', ttl_until(expires))
      elseif found[key] then
        redis.call('DEL', keys[key])
      end
    end
  end
end

local written, cause = pcall(write_keys)
if not written then return {err = (type(cause) == 'table' and cause.err or cause):gsub('^OOM', 'ERR OOM')} end
if logs then
  for key, log in pairs(logs) do
    if found[key] ~= true then found[key] = log.reply() end
  end
end
return cmsgpack.pack({now, notes, passes, found})
