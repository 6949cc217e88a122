-- The sliding log of limits/sliding_log.go. Part of decide.lua, which gives the keys, arguments and reply.
-- at: the latest time seen. log: packed instants, oldest first.
-- added: how many more of `at` follow them. They are appended once a batch, since each append copies the log.
local log = {}

local ENTRY = 8

local function count_up_to(entries, instant)
  local low, high = 0, #entries / ENTRY
  while low < high do
    local middle = floor((low + high) / 2)
    if unpack_from('<d', entries, middle * ENTRY + 1) <= instant then low = middle + 1 else high = middle end
  end
  return low
end

function log.advance(s, t, now)
  local entries = s.log or ''
  s.at = max(s.at, now)
  s.log, s.added = entries:sub(count_up_to(entries, s.at - t.period) * ENTRY + 1), 0
end

function log.fits(s, t)
  return t.capacity - (#s.log / ENTRY + s.added) >= t.need
end

function log.spend(s, t)
  s.added = s.added + t.cost
end

local function append_added(s)
  s.log, s.added = s.log .. pack('<d', s.at):rep(s.added), 0
end

function log.refund(s, t)
  append_added(s)
  local last = count_up_to(s.log, t.mark)
  local first = max(count_up_to(s.log, t.mark - 1), last - t.cost)
  s.log = s.log:sub(1, first * ENTRY) .. s.log:sub(last * ENTRY + 1)
end

function log.whole_at(s, t)
  append_added(s)
  return s.log ~= '' and unpack_from('<d', s.log, #s.log - ENTRY + 1) + t.period or 0
end

return log
