-- The general script, which takes every operation. It follows store/apply.go function by function. start.lua gives the keys,
-- arguments and reply, where a long log's value is what logs.lua makes of it.
local algorithms, logs, leases, deliveries = {}, nil, nil, nil
local values, expiries = {}, {} -- of the counters that have changed

-- A Redis that is full takes a script's writes only once one of them has been of a kind that cannot grow its memory.
local reading, full = unpack_from('<BB', input, GENERAL_HEADER_AT)

local function key_kind(key) return input:byte(KEY_KINDS_AT + key - 1) end

-- Fills found, or returns an error.
local function read_keys()
  if reading == READ_TOGETHER then
    found = redis.call('MGET', unpack(keys))
    return
  end
  local open_log
  for key = 1, key_count do
    local value
    if key_kind(key) % 2 == LOG_KEY then
      open_log, logs = open_log or make_log_opener(), logs or {}
      value, logs[key] = open_log(keys[key])
    else
      value = redis.pcall('GET', keys[key])
    end
    if type(value) == 'table' then
      if value.err:find('WRONGTYPE') then value = false elseif keys == ARGV then value = true else return value end
    end
    found[key] = value
  end
end

-- value.go has the format. A value of any other length is none of ours, and counts as unused.
local function decode(value)
  local s = {at = 0, used = 0, extra = 0, cooldown_end = 0, marks = '', waived = 0, changed = false}
  if value and #value == 24 then
    s.at, s.used, s.extra = unpack_from('<ddd', value)
  elseif value and #value >= 32 and #value % 8 == 0 then
    local rest
    s.at, s.used, s.extra, s.cooldown_end, rest = unpack_from('<dddd', value)
    if #value >= 72 and unpack_from('<d', value, rest) < 0 then
      s.waived, s.waived_until, s.latest = unpack_from('<ddd', value, rest)
      s.waived, rest = -1 - s.waived, rest + 40
    end
    s.marks = value:sub(rest)
  end
  return s
end

local function save(s, op)
  if not s.changed then return end
  if s.cooldown_end <= now then s.cooldown_end = 0 end
  local rest = s.waived > 0 and pack('<ddddd', -1 - s.waived, s.waived_until, s.latest, -1, 0) .. s.marks or s.marks
  if s.cooldown_end == 0 and rest == '' then
    values[op.key] = pack('<ddd', s.at, s.used, s.extra)
  else
    values[op.key] = pack('<dddd', s.at, s.used, s.extra, s.cooldown_end) .. rest
  end
  expiries[op.key] = max(op.algorithm.expires_at(s, op), s.cooldown_end)
end

local function read_op(position)
  local key, action, group, leases_key, request, deliveries_key = unpack_from('<HI4HHHH', input, position)
  local number, role, amount, period, capacity, cost, need, cooldown, horizon = unpack_from('<BBddddddd', input, action)
  local kind, refundable, no_offence, unique, lease, at, retain = unpack_from('<BBBBddd', input, action + GENERAL_TERMS_AT)
  local billing = number == FIXED_WINDOW and unpack_from('<I4', input, action + BILLING_AT) or 0
  algorithms[number] = algorithms[number] or make_algorithm[number]()
  if leases_key > 0 then leases = leases or make_leases() end
  if deliveries_key > 0 then deliveries = deliveries or make_deliveries() end
  return {
    key = key, action = action, group = group, request = request > 0 and request, algorithm = algorithms[number], kind = kind, role = role,
    amount = amount, period = period, capacity = capacity, cost = cost, need = need, cooldown = cooldown, horizon = horizon, retain = retain,
    refundable = refundable == 1, no_offence = no_offence == 1, unique = unique == 1, lease = lease, at = at, log = logs and logs[key] or false,
    leases_key = leases_key, leases = false, deliveries = deliveries_key > 0 and deliveries.open(deliveries_key), billing = billing > 0 and billing, fits = false,
  }
end

local function whole(s) return s.used == 0 and s.extra == 0 end

local function open(op)
  local s = decode(values[op.key] or found[op.key])
  if s.at - now > op.horizon then s = decode(false) end
  op.leases = op.leases_key > 0 and leases.open(op.leases_key, op.lease)
  op.algorithm.advance(s, op)
  if op.refundable and s.waived > 0 and (whole(s) or s.waived_until <= now) then s.waived = 0 end
  return s
end

local function left(s, op) return op.algorithm.left and op.algorithm.left(s, op) or op.capacity - s.used end

local function cooling(s, op) return op.cooldown > 0 and now < s.cooldown_end end

local function judge(s, op)
  local fits
  if op.algorithm.fits then fits = op.algorithm.fits(s, op) else fits = left(s, op) >= op.need end
  return op.kind > PEEK or fits and not cooling(s, op)
end

local function offends(s, op)
  if op.fits or op.cooldown == 0 or op.no_offence or op.kind == PEEK or cooling(s, op) or op.need > op.capacity then return false end
  local estimates = op.leases and not op.algorithm.places and op.leases.estimates or 0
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
  if whole(s) then s.waived = 0 end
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
  local cost = deliveries.receive(op.deliveries, op)
  if not cost or deliveries.predates(op.deliveries, op) then return end
  if cost > 0 then backdate(s, op, cost) else refund(s, op, -cost) end
  if op.billing and op.algorithm.window_end(op, op.at) > now then op.algorithm.bill(s, op) end
  if op.cooldown > 0 and now + op.cooldown > s.cooldown_end then s.cooldown_end, s.changed = now + op.cooldown, true end
end

local function settle(s, op)
  local more, window = leases.settle(op.leases, op)
  if more == 0 or op.algorithm.places then return end
  if more > 0 and op.at == 0 then
    spend(s, op, more)
  elseif more > 0 then
    if not deliveries.predates(op.deliveries, op) then backdate(s, op, more) end
  elseif not whole(s) or op.retain > 0 then
    local before = op.algorithm.refills and op.algorithm.expires_at(s, op)
    give_back(s, op, -more, window)
    if before then op.leases.returned = op.leases.returned + (before - op.algorithm.expires_at(s, op)) end
  end
end

local function conclude(s, op, admitted)
  local kind = op.kind
  if offends(s, op) then
    s.cooldown_end, s.changed = op.leases and leases.offend(op.leases, op) or now + op.cooldown, true
  end
  if kind == TAKE and admitted then
    local window = spend(s, op, op.cost)
    if op.request then leases.reserve(op.leases, op, window) end
  elseif kind == TAKE then
    if op.request then leases.refuse(op.leases, op) end
  elseif kind == SETTLE or kind == RELEASE then
    settle(s, op)
  elseif kind == FORCE or kind == FORCE_ONCE and left(s, op) >= 0 then
    local before = s.used
    if spend(s, op, op.cost) ~= 0 then guard(s, op, s.used - before, op.cost - (s.used - before)) end
  elseif kind == REFUND then
    refund(s, op, op.cost)
  elseif kind == UNDO then
    local held = not op.request or leases.withdraw(op.leases, op)
    if held and not op.algorithm.places then give_back(s, op, op.cost, (unpack_from('<d', input, op.action + WINDOW_AT))) end
  elseif kind == CLEAR then
    s.at, s.used, s.extra, s.cooldown_end, s.waived, s.changed = 0, 0, 0, 0, 0, true
    if op.retain == 0 then s.marks = '' end
    deliveries.reset(op.deliveries, op)
    if op.leases then leases.clear(op.leases) end
    if op.log then op.log.clear() end
  end
  if op.billing and kind < PEEK then op.algorithm.bill(s, op) end
  save(s, op)
end

local function decide(ops, refused, quota_full, quota_fits)
  local count, full_groups, s = #ops, nil, nil
  for i = 1, count do
    if ops[i].kind == DELIVER then
      s = open(ops[i])
      deliver(s, ops[i])
      save(s, ops[i])
    end
  end
  for i = 1, count do
    local op = ops[i]
    s = open(op)
    op.fits = judge(s, op)
    if not op.fits and op.group > 0 then
      full_groups = full_groups or {}
      full_groups[op.group] = true
    end
  end
  for i = 1, count do
    local op = ops[i]
    op.room = op.fits and not (full_groups and full_groups[op.group])
    if op.role == ENFORCED then
      refused = refused or not op.room
    elseif op.role == QUOTA then
      quota_full, quota_fits = quota_full or not op.room, quota_fits or op.room
    end
  end
  local passed = not refused and (quota_fits or not quota_full)
  if passed then passes = passes + 1 end
  for i = 1, count do
    conclude(count > 1 and open(ops[i]) or s, ops[i], passed and ops[i].room)
  end
  for i = 1, count do
    if ops[i].log then judge(open(ops[i]), ops[i]) end -- so that it tells what the operation's wait depends on
  end
end

local function write_keys()
  for key, value in pairs(values) do
    if logs and logs[key] then
      logs[key].write(value, ttl_until(expiries[key]))
    else
      redis.call('SET', keys[key], value, 'PX', ttl_until(expiries[key]))
    end
  end
  if leases then leases.write() end
  if deliveries then deliveries.write() end
end

local failure = read_keys()
if failure then return failure end
if full == 1 then
  redis.call('PEXPIRE', keys[1], 'MAX_TTL', 'NX') -- Every key has an expiry, so this changes nothing.
  for key = 1, key_count do
    if key_kind(key) >= SPENT_KEY and (found[key] == false or found[key] == '') then found[key] = true end
  end
end

local position = first_request
while position < #input do
  local count, refused, quota_full, quota_fits, first_step = unpack_from('<HBBB', input, position)
  local ops, undone = {}, false
  for i = 1, count do
    ops[i] = read_op(first_step + (i - 1) * GENERAL_STEP)
    undone = undone or found[ops[i].key] == true
  end
  if not undone then decide(ops, refused == 1, quota_full == 1, quota_fits == 1) end
  position = first_step + count * GENERAL_STEP
end

local written, cause = pcall(write_keys)
if not written then return {err = (type(cause) == 'table' and cause.err or cause):gsub('^OOM', 'ERR OOM')} end
for key, log in pairs(logs or {}) do
  if found[key] ~= true then found[key] = log.reply() end
end
return cmsgpack.pack({now, notes, passes, found})
