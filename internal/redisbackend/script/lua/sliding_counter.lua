-- The sliding counter of limits/sliding_counter.go. Part of decide.lua, which gives the keys, arguments and reply.
-- at: the start of this window. used: its count. extra: the count of the one before.
local counter = {}

local function in_view(s, t, now)
  if s.extra == 0 then return 0 end
  return ceil(s.extra * min(s.at + t.period - now, t.period) / t.period)
end

function counter.advance(s, t, now)
  local start = t.window_start
  if start == s.at + t.period then
    s.at, s.used, s.extra = start, 0, s.used
  elseif start > s.at then
    s.at, s.used, s.extra = start, 0, 0
  end
end

function counter.fits(s, t, now)
  return t.capacity - s.used - in_view(s, t, now) >= t.need
end

function counter.spend(s, t, now)
  local used, most = s.used + t.cost, 2 * t.capacity - in_view(s, t, now)
  s.used = used <= most and used or max(s.used, most)
end

function counter.refund(s, t)
  if t.mark == 0 or t.mark == s.at then
    s.used, s.extra = max(s.used - t.cost, 0), max(s.extra - max(t.cost - s.used, 0), 0)
  elseif t.mark == s.at - t.period then
    s.extra = max(s.extra - t.cost, 0)
  end
end

function counter.whole_at(s, t)
  if s.used > 0 then return s.at + 2 * t.period end
  return s.extra > 0 and s.at + t.period or 0
end

return counter
