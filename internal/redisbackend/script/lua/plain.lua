-- The plain script: takes, forced charges and looks, on fixed windows, token buckets and sliding counters. No request
-- has a counter twice. start.lua gives the keys, arguments and reply, and package algo explains the arithmetic.
--
-- It has no functions, because a script builds those anew on every run.
local found
if keys == KEYS then
  found = redis.call('MGET', unpack(keys))
else
  found = {}
  for key = 1, key_count do
    local value = redis.pcall('GET', keys[key])
    if type(value) == 'table' then value = not value.err:find('WRONGTYPE') end -- Otherwise it is another node's.
    found[key] = value
  end
end

local values, ttls = {false}, {false} -- of the counters that have changed
local pending, pending_count -- key, value and TTL of each take that waits for the rest of its request
local refused = false
local action, algorithm, kind, role, amount, period, capacity, cost, need, cooldown, horizon, calendar

for position = first_request, #input, PLAIN_STEP do
  local key, next_action, refused_elsewhere, last = unpack_from('<HI4BB', input, position)
  local value = values[key] or found[key]
  if value ~= true then
    if next_action ~= action then
      action = next_action
      algorithm, kind, role, amount, period, capacity, cost, need, cooldown, horizon, calendar =
        unpack_from('<BBBddddddd', input, action)
    end

    -- Read the counter. value.go has the format. A value of any other length is none of ours, and counts as unused.
    local at, used, extra, cooldown_end, guard, marks = 0, 0, 0, 0, '', ''
    if value and #value == 24 then
      at, used, extra = unpack_from('<ddd', value)
    elseif value and #value >= 32 and #value % 8 == 0 then
      at, used, extra, cooldown_end = unpack_from('<dddd', value)
      marks = value:sub(33)
      if #marks >= 40 and unpack_from('<d', marks) < 0 then guard, marks = marks:sub(1, 40), marks:sub(41) end
    end
    if at - now > horizon then at, used, extra, cooldown_end, guard, marks = 0, 0, 0, 0, '', '' end
    local counted_at = used > 0 and at

    -- Bring it up to now.
    local in_view = 0
    if algorithm == FIXED_WINDOW then
      if now >= at then
        local first, second, third = unpack_from('<ddd', input, calendar)
        at = now < first and first or now < second and second or now < third and third or now - now % period + period
        used = 0
      end
    elseif algorithm == TOKEN_BUCKET then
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
    else
      local start = now - now % period
      if start == at + period then
        at, used, extra = start, 0, used
      elseif start > at then
        at, used, extra, marks = start, 0, 0, ''
      end
      while #marks >= 32 and unpack_from('<d', marks, 17) + period <= now do marks = marks:sub(17) end
      if extra > 0 then in_view = math.ceil(extra * math.min(at + period - now, period) / period) end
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
    end

    -- Judge.
    local left = capacity - used - in_view
    local cooling = cooldown > 0 and now < cooldown_end
    local fits = left >= need and not cooling
    refused = refused or refused_elsewhere == 1 or role == ENFORCED and not fits
    local takes = kind == TAKE and fits and not refused
    local spends = cost > 0 and (takes or kind == FORCE or kind == FORCE_ONCE and left >= 0)
    local offends = not fits and cooldown > 0 and not cooling and need <= capacity and kind ~= PEEK

    if spends then
      local before = used
      local most = algorithm == FIXED_WINDOW and MAX_TOTAL or 2 * capacity - in_view
      used = used + cost
      if used > most then used = math.max(before, most) end
      if algorithm == SLIDING_COUNTER then
        local earlier, time, marked = marks, now > at and now or at, 0
        if #marks >= 16 then
          local latest, total = unpack_from('<dd', marks, #marks - 15)
          if latest >= at then
            marked = total
            if (time - latest) * 10 < period then earlier, time = marks:sub(1, -17), latest end
          end
        end
        if marked == before then marks = earlier .. pack('<dd', time, used) end
      end
    end

    if spends or offends then
      if offends then cooldown_end = now + cooldown elseif cooldown_end <= now then cooldown_end = 0 end
      if cooldown_end == 0 and marks == '' and guard == '' then
        value = pack('<ddd', at, used, extra)
      else
        value = pack('<dddd', at, used, extra, cooldown_end) .. guard .. marks
      end

      local expires = 0
      if algorithm == TOKEN_BUCKET then
        expires = at + (used * period - extra) / amount
      elseif algorithm == SLIDING_COUNTER then
        expires = used > 0 and at + 2 * period or extra > 0 and at + period or 0
      elseif used > 0 then
        expires = at
      end
      local ttl
      if at == counted_at and algorithm ~= TOKEN_BUCKET and cooldown_end + linger == 0 then
        ttl = ttls[key] -- Whoever first counted in this window has set the expiry, and setting one is much of a write's cost.
      else
        if cooldown_end > expires then expires = cooldown_end end
        ttl = expires > now and (expires - now) / 1000 + TTL_SLACK or 1
        ttl = ttl < MAX_TTL and ttl - ttl % 1 + linger or MAX_TTL
      end

      if takes and last == 0 then
        pending, pending_count = pending or {}, (pending_count or 0) + 3
        pending[pending_count - 2], pending[pending_count - 1], pending[pending_count] = key, value, ttl or false
      else
        values[key], ttls[key] = value, ttl
      end
    end

    if last == 1 then
      if not refused then
        passes = passes + 1
        for i = 1, pending_count or 0, 3 do values[pending[i]], ttls[pending[i]] = pending[i + 1], pending[i + 2] end
      end
      refused, pending_count = false, nil
    end
  end
end

local last_ttl, ttl_text -- Printing a number is slow.
for key = 1, key_count do
  local value, ttl, reply = values[key], ttls[key], nil
  if value and ttl then
    if ttl ~= last_ttl then last_ttl, ttl_text = ttl, string.format('%d', ttl) end
    reply = redis.pcall('SET', keys[key], value, 'PX', ttl_text)
  elseif value then
    reply = redis.pcall('SET', keys[key], value, 'KEEPTTL')
  end
  if reply and reply.err then return {err = reply.err:gsub('^OOM', 'ERR OOM')} end
end
return cmsgpack.pack(now, notes, passes, found)
