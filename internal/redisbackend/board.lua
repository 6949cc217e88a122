-- A board of notes that expire.
--
-- KEYS[1]  a hash from a note's name to its expiry, a double of milliseconds, followed by its body
-- ARGV     one of:
--            read
--            count, the milliseconds that a note must have left
--            post or sum, the name, the body, its life in milliseconds, and how many notes the board holds
-- Reply    to read: the name, body and time left ("1500ms") of each note
--          to count: the number of notes, and 1 if Redis refused TIME
--          to post: "0"; to sum: the sum of the other notes' bodies; to either: "full" if the board is

-- sweep deletes the notes that have expired, and returns the others.
local function sweep()
  local fields, notes = redis.call('hgetall', KEYS[1]), {}
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    local left = #value >= 8 and struct.unpack('>d', value) - now or 0
    if left > 0 and name ~= '' then
      table.insert(notes, {name = name, value = value, left = left})
    else
      redis.call('hdel', KEYS[1], name)
    end
  end
  return notes
end

-- Redis allows this write when it is out of memory, and then lets the rest of the script write too.
local function insist(name)
  redis.call('hdel', KEYS[1], name)
end

local function read()
  local reply = {}
  for _, note in ipairs(sweep()) do
    table.insert(reply, note.name)
    table.insert(reply, string.sub(note.value, 9))
    table.insert(reply, string.format('%.0fms', note.left))
  end
  return reply
end

-- Every replica counts, and notes may be large. So a count is kept for a second, in the field without a name, as a note
-- that expired when it was made. Whatever adds a note sweeps, and so discards it.
local function count(least)
  local kept = redis.call('hget', KEYS[1], '')
  if kept and math.abs(now - struct.unpack('>d', kept)) < 1000 then
    return tonumber(string.sub(kept, 9))
  end
  local found = 0
  for _, note in ipairs(sweep()) do
    if note.left > least then
      found = found + 1
    end
  end
  if found > 0 then -- Otherwise the key may be gone, and would come back with no expiry.
    insist('')
    redis.call('hset', KEYS[1], '', struct.pack('>d', now) .. found)
  end
  return found
end

local function post(name, body, life, room)
  if redis.call('hexists', KEYS[1], name) == 0 and #sweep() >= room then
    return false
  end
  insist(name) -- Notes are few, and matter most when Redis is in trouble.
  redis.call('hset', KEYS[1], name, struct.pack('>d', now + tonumber(life)) .. body)
  if redis.call('pttl', KEYS[1]) < tonumber(life) then
    redis.call('pexpire', KEYS[1], life)
  end
  return true
end

local function sum(except)
  local total = 0
  for _, note in ipairs(sweep()) do
    if note.name ~= except then
      total = total + (tonumber(string.sub(note.value, 9)) or 0)
    end
  end
  return string.format('%.0f', total)
end

if ARGV[1] == 'read' then
  return read()
elseif ARGV[1] == 'count' then
  return {count(tonumber(ARGV[2])), time[1] and 0 or 1}
elseif not post(ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])) then
  return 'full'
elseif ARGV[1] == 'sum' then
  return sum(ARGV[2])
end
return '0'
