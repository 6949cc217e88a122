-- Part of the general script: store/leases.go and store/reservation.go, which say what each field means. start.lua gives the
-- keys, arguments and reply.
--
-- x is a counter's leases, and r a reservation. x.ends is one string, 16 bytes for each end: the instant and the count.
local function make_leases()
  local END, HEAD, RESERVATION = 16, '<dddddd', '<ddddddddd'
  local leases, opened, reservations = {}, {}, {} -- by key

  local function expires_at(x)
    local at = max(x.forget_at, x.generation + 1, x.expired > 0 and x.at + REMEMBER_EXPIRED or 0)
    return x.ends == '' and at or max(at, unpack_from('<d', x.ends, #x.ends - END + 1) + REMEMBER_EXPIRED)
  end

  local function void(x) x.at, x.generation, x.open, x.ends = now, max(now, x.generation + 1), 0, '' end

  local function decode(value)
    local x = {at = 0, generation = 0, open = 0, expired = 0, offences = 0, forget_at = 0, estimates = 0, returned = 0, ends = '', changed = false}
    if value and #value >= 48 and #value % END == 0 then
      local rest
      x.at, x.generation, x.open, x.expired, x.offences, x.forget_at, rest = unpack_from(HEAD, value)
      if #value >= 80 and unpack_from('<d', value, rest) <= 0 then
        local estimates, _, returned = unpack_from('<ddd', value, rest)
        x.estimates, x.returned, rest = 0 - estimates, 0 - returned, rest + 2 * END
      end
      x.ends = value:sub(rest)
    end
    return x
  end

  function leases.open(key, lease)
    local x = opened[key] or decode(found[key])
    opened[key] = x
    if expires_at(x) <= now then
      x.at, x.generation, x.open, x.expired, x.ends = 0, 0, 0, 0, ''
    elseif x.at - now > lease then
      void(x)
    end
    while x.ends ~= '' do
      local at, count = unpack_from('<dd', x.ends)
      if at > now then break end
      x.estimates = floor(x.estimates * (x.open - count) / x.open)
      x.open, x.expired, x.ends = x.open - count, x.expired + count, x.ends:sub(END + 1)
    end
    if x.open == 0 then x.estimates, x.returned = 0, 0 end
    if x.forget_at <= now then x.offences, x.forget_at = 0, 0 end
    return x
  end

  function leases.clear(x)
    if x.generation > 0 or x.offences > 0 then
      void(x)
      x.expired, x.offences, x.forget_at, x.changed = 0, 0, 0, true
    end
  end

  -- Returns the end of the cooldown.
  function leases.offend(x, op)
    local forget_after, later, list = unpack_from('<dd', input, op.action + ESCALATION_AT)
    local cooldown = op.cooldown
    if later == 0 then return now + cooldown end
    if x.offences > 0 then cooldown = unpack_from('<d', input, list + (min(x.offences, later) - 1) * 8) end
    x.offences, x.forget_at, x.at, x.changed = x.offences + 1, now + cooldown + forget_after, now, true
    return now + cooldown
  end

  local function count(x, at, more)
    local ends, low, high = x.ends, 0, #x.ends / END
    while low < high do
      local middle = (low + high - (low + high) % 2) / 2
      if unpack_from('<d', ends, middle * END + 1) >= at then high = middle else low = middle + 1 end
    end
    local after, had = low * END + 1, 0
    if after < #ends then
      local its_time, its_count = unpack_from('<dd', ends, after)
      if its_time == at then after, had = after + END, its_count end
    end
    if more < -had then more = -had end
    x.ends = ends:sub(1, low * END) .. (had + more > 0 and pack('<dd', at, had + more) or '') .. ends:sub(after)
    x.open, x.at, x.changed = x.open + more, now, true
  end

  -- r.note is 1 for doubt, and otherwise minus its Since.
  local function forget(r) r.ends, r.generation, r.held, r.estimate, r.smallest, r.window, r.refused, r.early, r.note = 0, 0, 0, 0, 0, 0, 0, 0, 0 end

  local function reservation(x, key)
    local r, value = reservations[key], found[key]
    if not r then
      r = {ends = 0, generation = 0, held = 0, estimate = 0, smallest = 0, window = 0, refused = 0, early = 0, note = 0, changed = false}
      if value and #value == 72 then
        r.ends, r.generation, r.held, r.estimate, r.smallest, r.window, r.refused, r.early, r.note = unpack_from(RESERVATION, value)
      end
      reservations[key] = r
    end
    if r.ends > 0 and (r.ends <= now or r.held > 0 and r.generation ~= x.generation) then forget(r) end
    return r
  end

  function leases.refuse(x, op)
    if op.unique then return end
    local r = reservation(x, op.request)
    if r.held > 0 then r.refused = r.refused + 1 else r.early, r.ends = r.early + 1, now + AWAIT_REFUSED end
    r.changed = true
  end

  function leases.reserve(x, op, window)
    if x.open >= MAX_RESERVATIONS then return leases.refuse(x, op) end
    local r, cost = reservation(x, op.request), op.cost
    if x.generation == 0 then x.generation = now end
    if r.held == 0 then r.ends, r.generation, r.smallest = 0, x.generation, cost else count(x, r.ends, -r.held) end
    if r.window == 0 and window ~= 0 then
      r.window = window
      if op.algorithm.refills then
        r.window = window + x.returned
        if r.note ~= 1 then r.note = -now end
      end
    end
    local ends = now + op.lease
    if #x.ends >= EXACT_LEASES * END then
      local step = ceil(op.lease / LEASE_STEPS)
      ends = ends + (step - math.fmod(ends, step))
    end
    r.ends, r.held, r.changed = max(r.ends, ends), r.held + 1, true
    r.estimate, r.smallest = min(r.estimate + cost, MAX_TOTAL), min(r.smallest, cost)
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

  function leases.withdraw(x, op)
    local r = reservation(x, op.request)
    if r.held == 0 then return false end
    release(x, r, max(r.estimate - op.cost, 0))
    leases.refuse(x, op)
    return true
  end

  local function window_of(x, r, op)
    if r.window == 0 or not op.algorithm.refills then return r.window end
    return max(r.window - x.returned, r.note < 0 and ceil(r.smallest * op.period / op.amount) - r.note or 1)
  end

  -- Returns what to charge or, if negative, to give back, and then the window.
  function leases.settle(x, op)
    local r, stands = reservation(x, op.request), op.kind == RELEASE
    local unreserved = unpack_from('<d', input, op.action + UNRESERVED_AT)
    if r.early > 0 and (op.cost == 0 or r.held == 0) then
      r.early = r.early - 1
    elseif r.refused > 0 then
      r.refused = r.refused - 1
    elseif r.held == 0 then
      if r.ends ~= 0 then return 0 end
      if op.unique and unreserved > 0 then r.ends, r.changed = now + op.lease, true end
      return unreserved
    elseif stands or op.cost == 0 and r.note == 1 then
      release(x, r, min((r.held - 1) * r.smallest, r.estimate))
      return 0
    else
      local estimate = r.held > 1 and min(r.smallest, r.estimate) or r.estimate
      local window = window_of(x, r, op)
      release(x, r, r.estimate - estimate)
      return op.cost - estimate, window
    end
    if stands and r.held > 0 then r.note = 1 end
    if r.held + r.early == 0 then r.ends = 0 end
    r.changed = true
    return unreserved
  end

  function leases.write()
    for key, x in pairs(opened) do
      if x.changed then
        local sums = x.open > 0 and pack('<dddd', 0 - x.estimates, 0, 0 - x.returned, 0) or ''
        write_record(key, pack(HEAD, x.at, x.generation, x.open, x.expired, x.offences, x.forget_at) .. sums .. x.ends, expires_at(x))
      end
    end
    for key, r in pairs(reservations) do
      if r.changed then
        write_record(key, pack(RESERVATION, r.ends, r.generation, r.held, r.estimate, r.smallest, r.window, r.refused, r.early, r.note), r.ends)
      end
    end
  end

  return leases
end
