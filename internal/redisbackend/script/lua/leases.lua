-- Part of the general script: store/leases.go and store/reservation.go, which say what each field means. start.lua gives the
-- keys, arguments and reply.
--
-- x is a counter's leases, and r a reservation, whose key is request. x.ends is one string, END bytes for each end: the instant
-- and the count. Its first x.skip bytes are to be ignored, which saves copying the rest.
local function make_leases()
  local function expires_at(x)
    local last_end = x.skip < #x.ends and unpack_from('<d', x.ends, #x.ends - END + 1) + REMEMBER_EXPIRED or 0
    return max(last_end, x.forget_at, x.generation + 1, x.expired > 0 and x.at + REMEMBER_EXPIRED or 0)
  end

  local function encode_leases(x)
    local ends = x.skip > 0 and x.ends:sub(x.skip + 1) or x.ends
    if x.open == 0 then return pack('<dddddd', x.at, x.generation, 0, x.expired, x.offences, x.forget_at) .. ends, expires_at(x) end
    local head = pack('<dddddddddd', x.at, x.generation, x.open, x.expired, x.offences, x.forget_at, 0 - x.estimates, 0, 0 - x.returned, 0)
    return head .. ends, expires_at(x)
  end

  local function void(x) x.at, x.generation, x.open, x.skip = now, max(now, x.generation + 1), 0, #x.ends end

  local function open(key, lease)
    local x, value = records[key], found[key]
    if not x then
      local at, generation, open, expired, offences, forget_at, estimates, returned, ends, skip = 0, 0, 0, 0, 0, 0, 0, 0, '', 0
      if value and #value >= 48 and #value % END == 0 then
        at, generation, open, expired, offences, forget_at = unpack_from('<dddddd', value)
        ends, skip = value, 48
      end
      if #ends >= 80 then
        local first, _, third = unpack_from('<ddd', value, 49)
        if first <= 0 then estimates, returned, skip = 0 - first, 0 - third, 80 end
      end
      x = {
        at = at, generation = generation, open = open, expired = expired, offences = offences, forget_at = forget_at,
        estimates = estimates, returned = returned, ends = ends, skip = skip, encode = encode_leases,
      }
      records[key] = x
    end

    local all_running = x.skip < #x.ends and unpack_from('<d', x.ends, x.skip + 1) > now
    if not all_running and expires_at(x) <= now then
      x.at, x.generation, x.open, x.expired, x.skip = 0, 0, 0, 0, #x.ends
    elseif x.at - now > lease then
      void(x)
    end
    while not all_running and x.skip < #x.ends do
      local at, count = unpack_from('<dd', x.ends, x.skip + 1)
      if at > now then break end
      x.estimates = floor(x.estimates * (x.open - count) / x.open)
      x.open, x.expired, x.skip = x.open - count, x.expired + count, x.skip + END
    end
    if x.open == 0 then x.estimates, x.returned = 0, 0 end
    if x.forget_at <= now then x.offences, x.forget_at = 0, 0 end
    return x
  end

  local function clear(x)
    if x.generation > 0 or x.offences > 0 then
      void(x)
      x.expired, x.offences, x.forget_at, x.changed = 0, 0, 0, true
    end
  end

  -- Returns the end of the cooldown.
  local function offend(x, op)
    local forget_after, later, list = unpack_from('<dd', input, op.action + ESCALATION_AT)
    local cooldown = op.cooldown
    if later == 0 then return now + cooldown end
    if x.offences > 0 then cooldown = unpack_from('<d', input, list + (min(x.offences, later) - 1) * 8) end
    x.offences, x.forget_at, x.at, x.changed = x.offences + 1, now + cooldown + forget_after, now, true
    return now + cooldown
  end

  local function count(x, at, more)
    local ends, had = x.ends, 0
    local low, high = x.skip, #ends -- The ends in the bytes up to low are sooner, and those after high are later.
    local middle = high - END -- A reserve's is mostly the last.
    while low < high do
      local its_time, its_count = unpack_from('<dd', ends, middle + 1)
      if its_time == at then
        low, high, had = middle, middle + END, its_count
        break
      end
      if its_time < at then low = middle + END else high = middle end
      middle = (low + high) / 2
      middle = middle - middle % END
    end
    if more < -had then more = -had end
    local own = had + more > 0 and pack('<dd', at, had + more) or ''
    x.ends, x.skip = ends:sub(x.skip + 1, low) .. own .. ends:sub(high + 1), 0
    x.open, x.at, x.changed = x.open + more, now, true
  end

  local function encode_reservation(r)
    if r.ends <= now then return nil, 0 end
    return pack('<ddddddddd', r.ends, r.generation, r.held, r.estimate, r.smallest, r.window, r.refused, r.early, r.note), r.ends
  end

  -- r.note is 1 for doubt, and otherwise minus its Since.
  local function forget(r)
    r.ends, r.generation, r.held, r.estimate, r.smallest, r.window, r.refused, r.early, r.note = 0, 0, 0, 0, 0, 0, 0, 0, 0
  end

  local function reservation(x, request)
    local r, value = records[request], found[request]
    if not r then
      local ends, generation, held, estimate, smallest, window, refused, early, note = 0, 0, 0, 0, 0, 0, 0, 0, 0
      if value and #value == 72 then
        ends, generation, held, estimate, smallest, window, refused, early, note = unpack_from('<ddddddddd', value)
      end
      r = {
        ends = ends, generation = generation, held = held, estimate = estimate, smallest = smallest, window = window,
        refused = refused, early = early, note = note, encode = encode_reservation,
      }
      records[request] = r
    end
    if r.ends > 0 and (r.ends <= now or r.held > 0 and r.generation ~= x.generation) then forget(r) end
    return r
  end

  local function refuse(x, request, op)
    if input:byte(op.action + UNIQUE_AT) == 1 then return end
    local r = reservation(x, request)
    if r.held > 0 then r.refused = r.refused + 1 else r.early, r.ends = r.early + 1, now + AWAIT_REFUSED end
    r.changed = true
  end

  local function reserve(x, request, op, window)
    if x.open >= MAX_RESERVATIONS then return refuse(x, request, op) end
    local r, cost = reservation(x, request), op.cost
    if x.generation == 0 then x.generation = now end
    if r.held == 0 then r.ends, r.generation, r.smallest = 0, x.generation, cost else count(x, r.ends, -r.held) end
    if r.window == 0 and window ~= 0 then
      r.window = op.algorithm.refills and window + x.returned or window
      if op.algorithm.refills and r.note ~= 1 then r.note = -now end
    end
    local ends = now + op.lease
    if #x.ends - x.skip >= EXACT_LEASES * END then
      local step = ceil(op.lease / LEASE_STEPS)
      ends = ends + (step - math.fmod(ends, step))
    end
    if ends > r.ends then r.ends = ends end
    if cost < r.smallest then r.smallest = cost end
    r.held, r.estimate, r.changed = r.held + 1, min(r.estimate + cost, MAX_TOTAL), true
    x.estimates = min(x.estimates + cost, MAX_TOTAL)
    count(x, r.ends, r.held)
  end

  local function release(x, r, estimate)
    count(x, r.ends, -1)
    x.estimates = max(x.estimates - (r.estimate - estimate), 0)
    r.held, r.estimate, r.changed = r.held - 1, estimate, true
    if r.held == 0 then
      local due = r.early + r.refused
      forget(r)
      if due > 0 then r.early, r.ends = due, now + AWAIT_REFUSED end
    end
  end

  local function withdraw(x, request, op)
    local r = reservation(x, request)
    if r.held == 0 then return false end
    release(x, r, max(r.estimate - op.cost, 0))
    refuse(x, request, op)
    return true
  end

  -- Returns what to charge or, if negative, to give back, and then the window.
  local function settle(x, request, op)
    local r, stands = reservation(x, request), op.kind == RELEASE
    if r.early > 0 and (op.cost == 0 or r.held == 0) then
      r.early = r.early - 1
    elseif r.refused > 0 then
      r.refused = r.refused - 1
    elseif r.held == 0 then
      if r.ends ~= 0 then return 0 end
      local unreserved = unpack_from('<d', input, op.action + UNRESERVED_AT)
      if input:byte(op.action + UNIQUE_AT) == 1 and unreserved > 0 then r.ends, r.changed = now + op.lease, true end
      return unreserved
    elseif stands or op.cost == 0 and r.note == 1 then
      release(x, r, min((r.held - 1) * r.smallest, r.estimate))
      return 0
    else
      local estimate, window = r.held > 1 and min(r.smallest, r.estimate) or r.estimate, r.window
      if window ~= 0 and op.algorithm.refills then -- Leases.windowOf says why.
        window = max(window - x.returned, r.note < 0 and ceil(r.smallest * op.period / op.amount) - r.note or 1)
      end
      release(x, r, r.estimate - estimate)
      return op.cost - estimate, window
    end
    if stands and r.held > 0 then r.note = 1 end
    if r.held + r.early == 0 then r.ends = 0 end
    r.changed = true
    return (unpack_from('<d', input, op.action + UNRESERVED_AT))
  end

  return {open = open, clear = clear, offend = offend, refuse = refuse, reserve = reserve, withdraw = withdraw, settle = settle}
end
