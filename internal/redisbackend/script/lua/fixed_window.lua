-- The fixed window of limits/fixed_window.go. Part of decide.lua, which gives the keys, arguments and reply.
-- at: the end of the window. used: its count.
local window = {}

local MAX_COST = 1e15

function window.advance(s, t, now)
  if now < s.at then return end
  s.used = 0
  if now < t.boundary1 then
    s.at = t.boundary1
  elseif now < t.boundary2 then
    s.at = t.boundary2
  elseif now < t.boundary3 then
    s.at = t.boundary3
  else
    s.at = t.window_start + t.period
  end
end

function window.fits(s, t)
  return t.capacity - s.used >= t.need
end

function window.spend(s, t)
  s.used = min(s.used + t.cost, MAX_COST)
end

function window.refund(s, t)
  if t.mark == 0 or t.mark == s.at then s.used = max(s.used - t.cost, 0) end
end

function window.whole_at(s)
  return s.used > 0 and s.at or 0
end

return window
