-- Decides a batch of calls, one after another and each all or nothing, as limits.Apply does.
--
-- KEYS     the counters, each once
-- ARGV[1]  the distinct terms, each packed as TERMS
-- ARGV[2]  the checks in order, each packed as CHECK: its counter, its terms, and 1 if it ends its call
-- ARGV[3]  if given, the time in microseconds, in place of Redis's
-- Reply    MessagePack: the time, then an array of the values that the counters had, false for none.
--          The caller works out every answer from these, which keeps that work off Redis's one core.
--
-- A value is at, used and extra as little-endian doubles. The end of a cooldown, then a log, follow if there is either.
-- Nothing is written until all is decided, and Redis refuses a script's first write or none.
local TERMS, CHECK = '<BBBddddddddddd', '<HHB'
local SHORT, LONG = 24, 32
local TAKE, FORCE, REFUND, CLEAR = 0, 1, 3, 4
local ENFORCED, QUOTA = 0, 1
local MAX_TTL = 200 * 365 * 86400 * 1000

local now = tonumber(ARGV[3])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

local function read_terms(packed)
  local terms, built, position = {}, {}, 1
  while position <= #packed do
    local number, action, role, amount, period, capacity, cost, need, cooldown, max_hold, mark, b1, b2, b3, after =
      unpack_from(TERMS, packed, position)
    built[number] = built[number] or algorithms[number]()
    terms[#terms + 1] = {
      algorithm = built[number], action = action, role = role, amount = amount, period = period, capacity = capacity,
      cost = cost, need = need, cooldown = cooldown, max_hold = max_hold, mark = mark,
      boundary1 = b1, boundary2 = b2, boundary3 = b3, window_start = now - math.fmod(now, period),
    }
    position = after
  end
  return terms
end

-- A value of any other length is none of ours, and counts as unused.
local function read_state(value, t)
  local s
  if value and #value == SHORT then
    local at, used, extra = unpack_from('<ddd', value)
    s = {at = at, used = used, extra = extra, cool_at = 0}
  elseif value and #value >= LONG and #value % 8 == 0 then
    local at, used, extra, cool_at = unpack_from('<dddd', value)
    s = {at = at, used = used, extra = extra, cool_at = cool_at, log = value:sub(LONG + 1)}
  else
    s = {at = 0, used = 0, extra = 0, cool_at = 0}
  end
  t.algorithm.advance(s, t, now)
  return s
end

-- Reports whether the state changed.
local function settle(s, t, room, passed)
  local action, changed = t.action, false
  if not room and t.cooldown > 0 and now >= s.cool_at and t.need <= t.capacity then
    s.cool_at, changed = now + t.cooldown, true
  end
  if action == FORCE or action == TAKE and room and passed then
    if t.cost == 0 then return changed end
    t.algorithm.spend(s, t, now)
  elseif action == REFUND and t.cost > 0 then
    t.algorithm.refund(s, t)
  elseif action == CLEAR then
    s.at, s.used, s.extra, s.cool_at, s.log = 0, 0, 0, 0, nil
    t.algorithm.advance(s, t, now)
  else
    return changed
  end
  return true
end

local terms, checks = read_terms(ARGV[1]), ARGV[2]
local values = redis.call('MGET', unpack(KEYS))
local states, changed_by = {}, {}

local call_keys, call_terms, call_room, count = {}, {}, {}, 0
local refused, quotas, quota_has_room = false, false, false
for position = 1, #checks, 5 do
  local key, number, last = unpack_from(CHECK, checks, position)
  local t, s = terms[number], states[key]
  if not s then
    s = read_state(values[key], t)
    states[key] = s
  end

  local room = t.action >= REFUND or (t.cooldown == 0 or now >= s.cool_at) and t.algorithm.fits(s, t, now)
  if t.role == ENFORCED then
    refused = refused or not room
  elseif t.role == QUOTA then
    quotas, quota_has_room = true, quota_has_room or room
  end
  count = count + 1
  call_keys[count], call_terms[count], call_room[count] = key, t, room

  if last == 1 then
    local passed = not refused and (quota_has_room or not quotas)
    for i = 1, count do
      key, t = call_keys[i], call_terms[i]
      if settle(states[key], t, call_room[i], passed) then changed_by[key] = t end
    end
    count, refused, quotas, quota_has_room = 0, false, false, false
  end
end

-- Printing a number is slow, and a batch has few different lifetimes.
local ttl_texts = {}
for key, t in pairs(changed_by) do
  local s = states[key]
  local expires = t.algorithm.whole_at(s, t)
  local value
  if s.cool_at > now or s.log and s.log ~= '' then
    local cool_at = s.cool_at > now and s.cool_at or 0
    expires, value = max(expires, cool_at), pack('<dddd', s.at, s.used, s.extra, cool_at) .. (s.log or '')
  else
    value = pack('<ddd', s.at, s.used, s.extra)
  end
  -- One millisecond more, because Redis counts it from a time that it rounded down.
  local ttl = expires > now and ceil((expires - now) / 1000) + 1 or 1
  local text = ttl_texts[ttl]
  if not text then
    text = string.format('%d', min(ttl, MAX_TTL))
    ttl_texts[ttl] = text
  end
  redis.call('SET', KEYS[key], value, 'PX', text)
end

return cmsgpack.pack(now, values)
