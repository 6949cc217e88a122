-- Part of the general script: store/deliveries.go, which says what each field means. start.lua gives the keys, arguments
-- and reply.
local function make_deliveries()
  local DELIVERY, SIZE = '<ddddd', 40
  local deliveries = {}

  local function encode(d)
    local expires = d.reset_until
    for position = 25, #d.latest, SIZE do expires = max(expires, (unpack_from('<d', d.latest, position))) end
    return pack('<dd', d.reset_at, d.reset_until) .. d.latest, expires
  end

  function deliveries.open(key)
    local d, value = records[key], found[key]
    if not d then
      d = {reset_at = 0, reset_until = 0, latest = '', encode = encode}
      if value and #value % SIZE == 16 then
        d.reset_at, d.reset_until = unpack_from('<dd', value)
        d.latest = value:sub(17)
      end
      records[key] = d
    end
    return d
  end

  function deliveries.reset(d, op) d.reset_at, d.reset_until, d.changed = now, now + 2 * op.period, true end

  function deliveries.predates(d, op) return op.at < d.reset_at and now < d.reset_until end

  -- Returns what is new in the operation's parcel, or nil if nothing is.
  function deliveries.receive(d, op)
    local origin, number, refunded, ends = unpack_from('<dddd', input, op.action + PARCEL_AT)
    local cost, kept = op.cost - refunded, ''
    for position = 1, #d.latest, SIZE do
      local old_origin, old_number, old_refunded, old_ends, old_spent = unpack_from(DELIVERY, d.latest, position)
      if old_ends > now and old_origin ~= origin then
        kept = kept .. d.latest:sub(position, position + SIZE - 1)
      elseif old_ends > now then
        if old_number > number or old_number == number and old_spent >= op.cost and old_refunded >= refunded then return nil end
        if old_number == number then cost = cost - (old_spent - old_refunded) end
        ends = max(ends, old_ends)
      end
    end
    d.latest, d.changed = kept .. pack(DELIVERY, origin, number, refunded, ends, op.cost), true
    return cost
  end

  return deliveries
end
