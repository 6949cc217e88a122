-- The plain script: takes, forced charges and looks, on fixed windows, token buckets and sliding counters. No request
-- has a counter twice. start.lua gives the keys, arguments and reply, and package algo explains the arithmetic.
--
-- Each step reads one counter, judges it and changes it, and nothing is ever taken back: ahead of a take, input.go puts a
-- look at each counter that could still refuse the request. There are no functions, because a script builds those anew on
-- every run.
local found
if key_count > 1 and keys == KEYS then
  found = redis.call('MGET', unpack(keys))
else
  found = {false}
  for key = 1, key_count do
    local value = redis.pcall('GET', keys[key])
    if value and value.err then
      if value.err:find('WRONGTYPE') then value = false elseif keys == ARGV then value = true else return value end
    end
    found[key] = value
  end
end

local values, ttls = {}, {} -- of the counters that have changed, until their last step writes them
local action, algorithm, role, amount, period, capacity, cost, need, cooldown, horizon, calendar
local passing, printed_ttl, ttl_text

for position = first_request, #input, PLAIN_STEP do
  local key, next_action, kind, others_pass, last_on_key = unpack_from('<HI4BBB', input, position)
  local changed, ttl = values[key], ttls[key]
  local value = changed or found[key]
  if value ~= true then
    if others_pass ~= SAME_REQUEST then passing, passes = others_pass == 1, passes + others_pass end
    if next_action ~= action then
      action = next_action
      algorithm, role, amount, period, capacity, cost, need, cooldown, horizon, calendar = unpack_from('<BBddddddd', input, action)
    end

    -- Read the counter. value.go has the format. A value of any other length is none of ours, and counts as unused.
    local at, used, extra, cooldown_end, rest = 0, 0, 0, 0, ''
    if value and #value == 24 then
      at, used, extra = unpack_from('<ddd', value)
    elseif value and #value >= 32 and #value % 8 == 0 then
      at, used, extra, cooldown_end = unpack_from('<dddd', value)
      rest = value:sub(33)
    end
    if at - now > horizon then at, used, extra, cooldown_end, rest = 0, 0, 0, 0, '' end

    -- Bring it up to now. Whoever first counts in a window sets the key's expiry, which is much of a write's cost.
    local room, keeps_expiry, guard, marks = capacity, nil, nil, nil
    if algorithm == TOKEN_BUCKET then
      if now > at then
        local credit = extra + (now - at) * amount
        local tokens = credit / period
        if tokens >= used then
          used, extra = 0, 0
        else
          tokens = tokens - tokens % 1
          used, extra = used - tokens, credit - tokens * period
          if extra < 0 then extra = 0 end
        end
        at = now
      end
    elseif algorithm == FIXED_WINDOW then
      if now >= at then
        local first, second, third = unpack_from('<ddd', input, calendar)
        at = now < first and first or now < second and second or now < third and third or now - now % period + period
        used = 0
      end
      keeps_expiry = used > 0
    else
      guard, marks = '', rest
      if #rest >= 40 and unpack_from('<d', rest) < 0 then guard, marks = rest:sub(1, 40), rest:sub(41) end
      local start = now - now % period
      if start == at + period then
        at, used, extra = start, 0, used
      elseif start > at then
        at, used, extra, marks = start, 0, 0, ''
      end
      while #marks >= 32 and unpack_from('<d', marks, 17) + period <= now do marks = marks:sub(17) end
      local in_view = extra > 0 and math.ceil(extra * math.min(at + period - now, period) / period) or 0
      if capacity - used - in_view < need and extra <= capacity then -- Only then can the marks make a difference.
        local gone, marked = 0, nil
        for mark = 1, #marks - 15, 16 do
          local time, total = unpack_from('<dd', marks, mark)
          if time >= at - period and time < at then
            marked = total
            if time + period <= now then gone = total end
          end
        end
        if marked == extra then in_view = math.min(in_view, extra - gone) end
      end
      room, keeps_expiry = capacity - in_view, used > 0
    end

    -- Judge.
    local spends, offends
    local cooling = cooldown > 0 and now < cooldown_end
    if room - used >= need and not cooling then
      spends = kind ~= PEEK and (passing or kind ~= TAKE)
    else
      spends = kind == FORCE or kind == FORCE_ONCE and used <= room
      offends = cooldown > 0 and not cooling and need <= capacity and kind ~= PEEK
      if passing and role == ENFORCED then passing, passes = false, passes - 1 end
    end
    spends = spends and cost > 0

    -- Change it.
    if spends or offends then
      local before = used
      if spends then
        local most = algorithm == FIXED_WINDOW and MAX_TOTAL or room + capacity
        used = used + cost
        if used > most then used = math.max(before, most) end
      end

      local expires
      if algorithm == TOKEN_BUCKET then
        expires = at + (used * period - extra) / amount
      elseif algorithm == FIXED_WINDOW then
        expires = used > 0 and at or 0
      else
        local earlier, time, marked = marks, now > at and now or at, 0
        if #marks >= 16 then
          local latest, total = unpack_from('<dd', marks, #marks - 15)
          if latest >= at then
            marked = total
            if (time - latest) * 10 < period then earlier, time = marks:sub(1, -17), latest end
          end
        end
        rest = spends and marked == before and guard .. earlier .. pack('<dd', time, used) or guard .. marks
        expires = used > 0 and at + 2 * period or extra > 0 and at + period or 0
      end

      if offends then cooldown_end = now + cooldown end
      if cooldown_end > now then
        changed, keeps_expiry = pack('<dddd', at, used, extra, cooldown_end) .. rest, false
        if cooldown_end > expires then expires = cooldown_end end
      elseif rest == '' then
        changed = pack('<ddd', at, used, extra)
      else
        changed = pack('<dddd', at, used, extra, 0) .. rest
      end
      if not keeps_expiry or linger > 0 then
        ttl = expires > now and (expires - now) / 1000 + TTL_SLACK or 1
        ttl = ttl < MAX_TTL and ttl - ttl % 1 + linger or MAX_TTL
      end
    end

    -- Write it.
    if changed and last_on_key == 0 then
      values[key], ttls[key] = changed, ttl
    elseif changed then
      local reply
      if ttl then
        if ttl ~= printed_ttl then printed_ttl, ttl_text = ttl, string.format('%d', ttl) end
        reply = redis.pcall('SET', keys[key], changed, 'PX', ttl_text)
      else
        reply = redis.pcall('SET', keys[key], changed, 'KEEPTTL')
      end
      if reply.err then return {err = reply.err:gsub('^OOM', 'ERR OOM')} end
    end
  end
end
if key_count == 1 and keys == KEYS then return pack('<dddc0', now, notes, passes, found[1] or '') end
return cmsgpack.pack({now, notes, passes, found})
