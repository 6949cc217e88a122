-- Part of the general script: store/apply.go, function by function. start.lua gives the keys, arguments and reply.
--
-- op is an action, which steps share and nothing changes. s is one step's view: its counter's state, brought up to now, and
-- the records that go with it.
local function make_apply()
  local algorithms, ops, leases, deliveries = {}, {}, nil, nil -- Each is made when it is first needed.

  local function read_op(action)
    local number, role, amount, period, capacity, cost, need, cooldown, horizon, kind, refundable, lease, at, retain, billing =
      unpack_from('<BBdddddddBBdddI4', input, action)
    algorithms[number] = algorithms[number] or make_algorithm[number]()
    ops[action] = {
      action = action, algorithm = algorithms[number], kind = kind, role = role, amount = amount, period = period, capacity = capacity,
      cost = cost, need = need, cooldown = cooldown, horizon = horizon, refundable = refundable == 1, lease = lease, at = at,
      retain = retain, billing = billing > 0 and number == FIXED_WINDOW and billing,
    }
    return ops[action]
  end

  local function whole(s) return s.used == 0 and s.extra == 0 end

  local function open(step)
    local key, action, group, leases_key, request, deliveries_key = unpack_from('<HI4HHHH', input, step)
    local op, value = ops[action] or read_op(action), counters[key] and counters[key].value or found[key]

    -- value.go has the format. A value of any other length is none of ours, and counts as unused.
    local at, used, extra, cooldown_end, rest = 0, 0, 0, 0, ''
    if value and #value == 24 then
      at, used, extra = unpack_from('<ddd', value)
    elseif value and #value >= 32 and #value % 8 == 0 then
      at, used, extra, cooldown_end = unpack_from('<dddd', value)
      rest = value:sub(33)
    end
    if at - now > op.horizon then at, used, extra, cooldown_end, rest = 0, 0, 0, 0, '' end

    if leases_key > 0 then leases = leases or make_leases() end
    local s = {
      op = op, key = key, group = group, request = request > 0 and request, leases = leases_key > 0 and leases.open(leases_key, op.lease),
      at = at, used = used, extra = extra, cooldown_end = cooldown_end, marks = rest, waived = 0,
    }
    if #rest >= 40 and unpack_from('<d', rest) < 0 then
      s.waived, s.waived_until, s.latest = unpack_from('<ddd', rest)
      s.waived, s.marks = -1 - s.waived, rest:sub(41)
    end
    if logs then s.log = logs[key] end
    if deliveries_key > 0 then
      deliveries = deliveries or make_deliveries()
      s.deliveries = deliveries.open(deliveries_key)
    end
    op.algorithm.advance(s, op)
    if op.refundable and s.waived > 0 and (whole(s) or s.waived_until <= now) then s.waived = 0 end
    return s, op
  end

  local function save(s, op)
    local cooldown_end, expires = s.cooldown_end > now and s.cooldown_end or 0, op.algorithm.expires_at(s, op)
    local rest = s.waived > 0 and pack('<ddddd', -1 - s.waived, s.waived_until, s.latest, -1, 0) .. s.marks or s.marks
    if cooldown_end == 0 and rest == '' then
      s.value = pack('<ddd', s.at, s.used, s.extra)
    else
      s.value = pack('<dddd', s.at, s.used, s.extra, cooldown_end) .. rest
    end
    s.expires = expires > cooldown_end and expires or cooldown_end
    counters[s.key] = s
  end

  local function left(s, op) return op.algorithm.left and op.algorithm.left(s, op) or op.capacity - s.used end

  local function judge(s, op)
    if op.cooldown > 0 and now < s.cooldown_end then return false end
    if op.algorithm.fits then return op.algorithm.fits(s, op) end
    return left(s, op) >= op.need
  end

  -- Reports whether an operation that does not fit starts a cooldown.
  local function offends(s, op)
    if op.cooldown == 0 or op.kind == PEEK or now < s.cooldown_end or op.need > op.capacity then return false end
    if input:byte(op.action + NO_OFFENCE_AT) == 1 then return false end
    local estimates = s.leases and not op.algorithm.places and s.leases.estimates or 0
    return estimates == 0 or left(s, op) + estimates < op.need
  end

  -- Returns the window.
  local function spend(s, op, cost)
    if cost <= 0 or op.algorithm.places then return 0 end
    s.changed = true
    return op.algorithm.spend(s, op, cost)
  end

  local function guard(s, op, recorded, unrecorded)
    if not op.refundable then return end
    if unrecorded > 0 then s.waived, s.waived_until = min(s.waived + unrecorded, MAX_TOTAL), now + op.period end
    s.latest = recorded
  end

  local function give_back(s, op, cost, window)
    op.algorithm.give_back(s, op, cost, window)
    if s.waived > 0 and whole(s) then s.waived = 0 end
    s.changed = true
  end

  local function refund(s, op, cost)
    if cost == 0 or whole(s) or op.algorithm.places then return end
    if op.refundable and s.waived == MAX_TOTAL then
      cost = 0
    elseif op.refundable and s.waived > 0 then
      local cancelled = min(max(cost - s.latest, 0), s.waived)
      s.waived, s.latest, cost = s.waived - cancelled, max(s.latest - cost, 0), cost - cancelled
    end
    give_back(s, op, cost, 0)
  end

  local function backdate(s, op, cost)
    guard(s, op, 0, op.algorithm.backdate(s, op, cost, min(op.at, now)))
    s.changed = true
  end

  local function deliver(s, op)
    local cost = deliveries.receive(s.deliveries, op)
    if not cost or deliveries.predates(s.deliveries, op) then return end
    if cost > 0 then backdate(s, op, cost) else refund(s, op, -cost) end
    if op.billing and op.algorithm.window_end(op, op.at) > now then op.algorithm.bill(s, op) end
    if op.cooldown > 0 and now + op.cooldown > s.cooldown_end then s.cooldown_end, s.changed = now + op.cooldown, true end
    if s.changed then save(s, op) end
  end

  local function settle(s, op)
    local more, window = leases.settle(s.leases, s.request, op)
    if more == 0 or op.algorithm.places then return end
    if more > 0 and op.at == 0 then
      spend(s, op, more)
    elseif more > 0 then
      if not deliveries.predates(s.deliveries, op) then backdate(s, op, more) end
    elseif not whole(s) or op.retain > 0 then
      local before = op.algorithm.refills and op.algorithm.expires_at(s, op)
      give_back(s, op, -more, window)
      if before then s.leases.returned = s.leases.returned + (before - op.algorithm.expires_at(s, op)) end
    end
  end

  local function conclude(s, op, fits, admitted)
    local kind = op.kind
    if not fits and offends(s, op) then
      s.cooldown_end, s.changed = s.leases and leases.offend(s.leases, op) or now + op.cooldown, true
    end
    if kind == TAKE and admitted then
      local window = spend(s, op, op.cost)
      if s.request then leases.reserve(s.leases, s.request, op, window) end
    elseif kind == TAKE then
      if s.request then leases.refuse(s.leases, s.request, op) end
    elseif kind == SETTLE or kind == RELEASE then
      settle(s, op)
    elseif kind == FORCE or kind == FORCE_ONCE and left(s, op) >= 0 then
      local before = s.used
      if spend(s, op, op.cost) ~= 0 then guard(s, op, s.used - before, op.cost - (s.used - before)) end
    elseif kind == REFUND then
      refund(s, op, op.cost)
    elseif kind == UNDO then
      local held = not s.request or leases.withdraw(s.leases, s.request, op)
      if held and not op.algorithm.places then give_back(s, op, op.cost, (unpack_from('<d', input, op.action + WINDOW_AT))) end
    elseif kind == CLEAR then
      s.at, s.used, s.extra, s.cooldown_end, s.waived, s.changed = 0, 0, 0, 0, 0, true
      if op.retain == 0 then s.marks = '' end
      deliveries.reset(s.deliveries, op)
      if s.leases then leases.clear(s.leases) end
      if s.log then s.log.clear() end
    end
    if op.billing and kind < PEEK then op.algorithm.bill(s, op) end
    if s.changed then save(s, op) end
  end

  local views = {false} -- of the request, in the order of its steps

  -- Decides the request whose steps are the input's bytes from first to last, and reports whether its call passes. repeats
  -- says that it has a counter twice, so that one operation can change what another has seen.
  local function apply(first, last, refused, quota_full, quota_fits, delivers, repeats)
    if delivers then
      for step = first, last, GENERAL_STEP do
        local _, action = unpack_from('<HI4', input, step)
        if (ops[action] or read_op(action)).kind == DELIVER then deliver(open(step)) end
      end
    end
    local count, full_groups = 0, nil
    for step = first, last, GENERAL_STEP do
      local s, op = open(step)
      count = count + 1
      views[count], s.fits = s, op.kind > PEEK or judge(s, op)
      if not s.fits and s.group > 0 then
        full_groups = full_groups or {}
        full_groups[s.group] = true
      end
    end
    for i = 1, count do
      local s = views[i]
      s.room = s.fits and not (full_groups and full_groups[s.group])
      if s.op.role == ENFORCED then
        refused = refused or not s.room
      elseif s.op.role == QUOTA then
        quota_full, quota_fits = quota_full or not s.room, quota_fits or s.room
      end
    end
    local passed = not refused and (quota_fits or not quota_full)
    for i = 1, count do
      local s = views[i]
      local stale = repeats or count > 1 and s.leases -- Apply lapses leases again, which forgets those that ran out long ago.
      conclude(stale and open(first + (i - 1) * GENERAL_STEP) or s, s.op, s.fits, passed and s.room)
    end
    if logs then
      for i = 1, count do -- Judging has a log tell what the operation's wait depends on.
        if views[i].log then views[i].op.algorithm.fits(open(first + (i - 1) * GENERAL_STEP)) end
      end
    end
    return passed
  end

  return apply
end
