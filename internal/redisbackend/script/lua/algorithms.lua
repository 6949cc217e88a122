-- Part of the general script: the arithmetic of package algo, which explains each function. start.lua gives the keys,
-- arguments and reply.
--
-- s is a counter's state, and op the operation, which has the terms. s.marks is one string, 16 bytes for each mark: its time
-- and its total. An algorithm's functions are made when it is first needed.

local function token_bucket()
  local function refill(s, op, elapsed)
    local credit = s.extra + elapsed * op.amount
    local tokens = floor(credit / op.period)
    if tokens >= s.used then
      s.used, s.extra = 0, 0
    else
      s.used, s.extra = s.used - tokens, max(credit - tokens * op.period, 0)
    end
  end

  local function advance(s, op)
    if now > s.at then
      refill(s, op, now - s.at)
      s.at = now
    end
  end

  local function expires_at(s, op) return s.at + ceil((s.used * op.period - s.extra) / op.amount) end

  local function spend(s, op, cost)
    s.used = max(s.used, min(s.used + cost, 2 * op.capacity))
    return expires_at(s, op)
  end

  local function backdate(s, op, cost, at)
    local elapsed = max(s.at - at, 0)
    if elapsed * op.amount >= cost * op.period then return 0 end
    local most = max(s.used, 2 * op.capacity)
    s.used = s.used + cost
    refill(s, op, elapsed)
    local unrecorded = max(s.used - most, 0)
    s.used = s.used - unrecorded
    return unrecorded
  end

  local function give_back(s, op, cost, window)
    local rest = max(window - s.at, 0)
    if window ~= 0 and rest * op.amount < cost * op.period then
      refill(s, op, rest)
    elseif s.used > cost then
      s.used = s.used - cost
    else
      s.used, s.extra = 0, 0
    end
  end

  return {advance = advance, expires_at = expires_at, spend = spend, backdate = backdate, give_back = give_back, refills = true}
end

local function leaky_bucket()
  local bucket = token_bucket()

  function bucket.fits(s, op)
    local ahead = max(op.need - max(op.cost, 1), 0)
    local first_slot = s.at + ceil(((s.used + ahead) * op.period - s.extra) / op.amount)
    return op.need <= op.capacity and first_slot - now <= unpack_from('<d', input, op.action + MAX_HOLD_AT)
  end

  function bucket.spend(s, op, cost)
    s.used = s.used + cost
    return bucket.expires_at(s, op)
  end

  return bucket
end

local function fixed_window()
  local function window_end(op, at)
    local first, second, third = unpack_from('<ddd', input, op.action + BOUNDARIES_AT)
    return at < first and first or at < second and second or at < third and third or at - at % op.period + op.period
  end

  -- Returns the end and the count of the window that is retained.
  local function retained(s, op)
    if op.retain == 0 or #s.marks < MARK then return 0, 0 end
    return unpack_from('<dd', s.marks)
  end

  local function moved(op, ends)
    if not op.billing then return ends end
    local after, before, to = unpack_from('<ddd', input, op.billing)
    return after < ends and ends < before and to or ends
  end

  -- Returns the notes of the retained and the running window. algo/billing.go has their format.
  local function notes_of(s)
    if #s.marks < 2 * MARK then return '', '' end
    local split = (2 + max(unpack_from('<d', s.marks, MARK + 1), 0)) * MARK
    return s.marks:sub(2 * MARK + 1, split), s.marks:sub(split + 1)
  end

  local function set_marks(s, ends, count, kept_note, running_note)
    s.marks = (ends > 0 or count > 0) and pack('<dd', ends, count) or ''
    if kept_note ~= '' or running_note ~= '' then s.marks = pack('<dddd', ends, count, #kept_note / MARK, 0) .. kept_note .. running_note end
  end

  local function retain(s, op, ends, count)
    local kept_note, running_note = notes_of(s)
    set_marks(s, ends, count, ends == retained(s, op) and kept_note or '', running_note)
  end

  local function advance(s, op)
    local ends = moved(op, s.at)
    s.at, s.moved = ends, ends ~= s.at
    if now < s.at then return end
    if op.retain > 0 then
      local kept_end, kept_count = retained(s, op)
      local kept_note, running_note = notes_of(s)
      if s.used > 0 then set_marks(s, s.at, s.used, running_note, '') else set_marks(s, kept_end, kept_count, kept_note, '') end
    end
    s.at, s.used = window_end(op, now), 0
  end

  local function bill(s, op)
    s.changed = s.changed or s.moved
    if op.retain == 0 or s.used == 0 then return end
    local kept_end, kept_count = retained(s, op)
    local kept_note, running_note = notes_of(s)
    local first, second = unpack_from('<dd', input, op.action + BOUNDARIES_AT)
    local start = max(second == 0 and now - now % op.period or now < second and first or second, kept_end)
    local length, contract = unpack_from('<d', input, op.billing + 24)
    local note = (running_note ~= '' and running_note:sub(1, 8) or pack('<d', start)) .. input:sub(contract, contract + length - 1)
    if note ~= running_note then
      set_marks(s, kept_end, kept_count, kept_note, note)
      s.changed = true
    end
  end

  local function expires_at(s, op) return (s.used > 0 and s.at or retained(s, op)) + op.retain end

  local function spend(s, _, cost)
    s.used = min(s.used + cost, MAX_TOTAL)
    return s.at
  end

  local function backdate(s, op, cost, at)
    local ends, kept_end, kept_count = window_end(op, at), retained(s, op)
    if ends >= s.at or ends > now then
      spend(s, op, cost)
    elseif ends == kept_end then
      retain(s, op, ends, min(kept_count + cost, MAX_TOTAL))
    elseif ends > kept_end and now < ends + op.retain then
      retain(s, op, ends, cost)
    end
    return 0
  end

  local function give_back(s, op, cost, window)
    if s.used == MAX_TOTAL then return end
    local kept_end, kept_count = retained(s, op)
    window = moved(op, window)
    if window == 0 or window == s.at then
      s.used = max(s.used - cost, 0)
    elseif window == kept_end then
      retain(s, op, window, max(kept_count - cost, 0))
    end
  end

  return {
    advance = advance, bill = bill, expires_at = expires_at, spend = spend, backdate = backdate, give_back = give_back,
    window_end = window_end,
  }
end

local function sliding_counter()
  local function in_group(mark_time, at, op) return (at - mark_time) * 10 < op.period end

  local function in_view(s, op)
    if s.extra == 0 then return 0 end
    local gone, marked = 0, nil
    for mark = 1, #s.marks - MARK + 1, MARK do
      local time, total = unpack_from('<dd', s.marks, mark)
      if time >= s.at - op.period and time < s.at then
        marked = total
        if time + op.period <= now then gone = total end
      end
    end
    if marked ~= s.extra or s.extra > op.capacity then gone = 0 end
    return min(ceil(s.extra * min(s.at + op.period - now, op.period) / op.period), s.extra - gone)
  end

  local function advance(s, op)
    local start = now - now % op.period
    if start == s.at + op.period then
      s.at, s.used, s.extra = start, 0, s.used
    elseif start > s.at then
      s.at, s.used, s.extra, s.marks = start, 0, 0, ''
    end
    while #s.marks >= 2 * MARK and unpack_from('<d', s.marks, MARK + 1) + op.period <= now do s.marks = s.marks:sub(MARK + 1) end
  end

  local function left(s, op) return op.capacity - s.used - in_view(s, op) end

  local function expires_at(s, op) return s.used > 0 and s.at + 2 * op.period or s.extra > 0 and s.at + op.period or 0 end

  local function spend(s, op, cost)
    local before = s.used
    s.used = max(s.used, min(s.used + cost, 2 * op.capacity - in_view(s, op)))
    local earlier, time, marked = s.marks, max(now, s.at), 0
    if #s.marks >= MARK then
      local latest, total = unpack_from('<dd', s.marks, #s.marks - MARK + 1)
      if latest >= s.at then
        marked = total
        if in_group(latest, time, op) then earlier, time = s.marks:sub(1, -MARK - 1), latest end
      end
    end
    if marked == before then s.marks = earlier .. pack('<dd', time, s.used) end
    return max(now, s.at)
  end

  local function backdate(s, op, cost, at)
    if at + op.period <= max(now, s.at) then return 0 end
    local recorded = min(cost, max(2 * op.capacity - s.used - in_view(s, op), 0))
    local start = at - at % op.period
    if start == s.at then s.used = s.used + recorded else s.extra = s.extra + recorded end

    local before, after, own_time, own_total = '', '', at - at % (op.period / 10), 0
    for mark = 1, #s.marks - MARK + 1, MARK do
      local time, total = unpack_from('<dd', s.marks, mark)
      if time > at then
        after = after .. pack('<dd', time, time < start + op.period and total + recorded or total)
      else
        before = before .. pack('<dd', time, total)
      end
    end
    if before ~= '' then
      local time, total = unpack_from('<dd', before, #before - MARK + 1)
      if time >= start then
        own_total = total
        if in_group(time, at, op) then before, own_time = before:sub(1, -MARK - 1), time end
      end
    end
    s.marks = before .. pack('<dd', own_time, own_total + recorded) .. after
    return cost - recorded
  end

  local function give_back(s, op, cost, window)
    local start = window - window % op.period
    if window == 0 or start == s.at then
      s.used, s.extra = max(s.used - cost, 0), max(s.extra - max(cost - s.used, 0), 0)
    elseif start == s.at - op.period then
      s.extra = max(s.extra - cost, 0)
    end
    local marks, earlier, last = '', 0, #s.marks - MARK + 1
    for mark = 1, last, MARK do
      local time, total = unpack_from('<dd', s.marks, mark)
      if window ~= 0 and time >= start and time < start + op.period and in_group(time, window, op) then total = max(total - cost, 0) end
      total = min(total, time >= s.at and s.used or s.extra)
      if time < s.at or mark < last or earlier ~= s.used then marks = marks .. pack('<dd', time, total) end
      if time >= s.at then earlier = total end
    end
    s.marks = marks
  end

  return {advance = advance, left = left, expires_at = expires_at, spend = spend, backdate = backdate, give_back = give_back}
end

-- The entries are behind s.log, from logs.lua.
local function sliding_log()
  local function advance(s, op)
    if s.at == 0 then s.log.clear() end
    s.at = max(s.at, now)
    s.used = s.log.in_view(s.at - op.period)
  end

  -- If the cost does not fit, the caller needs the time of the last entry that must go for it to.
  local function fits(s, op)
    local lacking = op.need - (op.capacity - s.used)
    if lacking > 0 and op.need <= op.capacity then s.log.tell(lacking) end
    return lacking <= 0
  end

  local function expires_at(s, op) return s.used > 0 and s.log.latest() + op.period or 0 end

  local function spend(s, op, cost)
    local units = min(cost, 2 * op.capacity - s.used)
    if units > 0 then
      s.used = s.used + units
      s.log.add(s.at, units)
    end
    return s.at
  end

  local function backdate(s, op, cost, at)
    local units = min(cost, 2 * op.capacity - s.used)
    if units > 0 and at > s.at - op.period then
      s.used = s.used + units
      s.log.insert(at, units)
    end
    return 0
  end

  local function give_back(s, op, cost, window)
    if window > s.at - op.period then s.used = s.used - s.log.remove(window, cost) end
  end

  return {advance = advance, fits = fits, expires_at = expires_at, spend = spend, backdate = backdate, give_back = give_back}
end

local function concurrency()
  local function advance(s) s.at, s.used = now, s.leases.open end

  local function expires_at() return 0 end

  return {advance = advance, expires_at = expires_at, places = true}
end

local make_algorithm = {
  [TOKEN_BUCKET] = token_bucket, [LEAKY_BUCKET] = leaky_bucket, [FIXED_WINDOW] = fixed_window,
  [SLIDING_COUNTER] = sliding_counter, [SLIDING_LOG] = sliding_log, [CONCURRENCY] = concurrency,
}
