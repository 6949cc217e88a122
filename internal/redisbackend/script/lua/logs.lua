-- Part of the general script: reads and writes the entries of sliding logs, at a cost that does not go with their number.
-- start.lua gives the keys, arguments and reply.
--
-- A log's value is a header and then one time for each unit spent, oldest first. A short one is read and written whole.
-- A long one is read a page at a time and added to in place. Entries that have left the view then stay, until they are
-- a fifth of it, and the header's second number says how many there are, as a place to start looking.
local function make_log_opener()
  local HEADER, ENTRY, PAGE, LONG = 32, 8, 64, 256
  local compactions_left = 4 -- so that no batch copies many long logs

  local function allowed(...) return not redis.acl_check_cmd or redis.acl_check_cmd(...) end
  local sample = keys[1]
  local in_place = allowed('GETRANGE', sample, 0, 0) and allowed('SETRANGE', sample, 0, '') and allowed('STRLEN', sample)
  if not in_place then notes = notes + WHOLE_LOGS end

  -- Returns the header and the log, or an error.
  return function(key)
    local log = {}
    local head = in_place and redis.pcall('GETRANGE', key, 0, HEADER + LONG * ENTRY - 1)
    local long = type(head) == 'string' and #head == HEADER + LONG * ENTRY
    if type(head) ~= 'string' then head = redis.pcall('GET', key) or '' end
    if type(head) == 'table' then
      if not head.err:find('WRONGTYPE') then return head end
      head = ''
    end
    local size = long and redis.call('STRLEN', key) or #head
    if size < 24 or size % ENTRY ~= 0 then head, size, long = '', 0, false end

    local original = not long and head -- the whole value, once it has been read
    local entries = original and head:sub(HEADER + 1) -- likewise, and with the changes made to them
    local pages = {[0] = long and head:sub(HEADER + 1)}
    local count, first = max(size - HEADER, 0) / ENTRY, nil -- of the stored entries, and of those out of view
    local added, added_at = 0, 0
    local told = {} -- for the caller, the places and times of some entries in view

    -- Entries count from 0.
    local function entry(i)
      if entries then return (unpack_from('<d', entries, i * ENTRY + 1)) end
      local page = (i - i % PAGE) / PAGE
      local from = HEADER + page * PAGE * ENTRY
      pages[page] = pages[page] or redis.call('GETRANGE', key, from, from + PAGE * ENTRY - 1)
      return (unpack_from('<d', pages[page], i % PAGE * ENTRY + 1))
    end

    -- Counts the entries up to an instant, given that the first `low` are. It is quick if there are few more.
    local function count_up_to(instant, low)
      local high, stride = low, 1
      while high < count and entry(high) <= instant do low, high, stride = high + 1, high + stride, stride * 2 end
      high = min(high, count)
      while low < high do
        local middle = floor((low + high) / 2)
        if entry(middle) <= instant then low = middle + 1 else high = middle end
      end
      return low
    end

    local function new_entries() return pack('<d', added_at):rep(added) end

    function log.tell(place)
      if not entries and place >= 1 and place <= count - first then
        told[#told + 1] = place
        told[#told + 1] = entry(first + place - 1)
      end
    end

    function log.in_view(cutoff)
      if not first then
        local hint = long and unpack_from('<d', head, 9) or 0
        if not (hint >= 1 and hint <= count and hint % 1 == 0 and entry(hint - 1) <= cutoff) then hint = 0 end
        first = count_up_to(cutoff, hint)
        log.tell(count - first)
      end
      return count - first + added
    end

    function log.add(time, units) added, added_at = added + units, time end

    function log.latest() return added > 0 and added_at or entry(count - 1) end

    function log.clear() entries, count, first, added = '', 0, 0, 0 end

    local function read_whole()
      if not entries then
        original = redis.call('GET', key)
        entries = original:sub(HEADER + 1)
      end
      entries, count, added = entries .. new_entries(), count + added, 0
    end

    -- Adds entries at a time that is in view. It copies the log.
    function log.insert(time, units)
      read_whole()
      local before = count_up_to(time, first) * ENTRY
      entries, count = entries:sub(1, before) .. pack('<d', time):rep(units) .. entries:sub(before + 1), count + units
    end

    -- Removes up to that many entries from a time on, and returns how many. It copies the log.
    function log.remove(time, units)
      read_whole()
      local from = count_up_to(time - 1, first)
      local last = min(from + units, count)
      entries, count = entries:sub(1, from * ENTRY) .. entries:sub(last * ENTRY + 1), count - (last - from)
      return last - from
    end

    function log.write(header, ttl)
      local time, cooldown_end = unpack_from('<d', header), #header == HEADER and unpack_from('<d', header, 25) or 0
      local in_view = entries and entries:sub(first * ENTRY + 1)
      if not entries and first * 5 >= count and compactions_left > 0 then
        compactions_left, in_view = compactions_left - 1, redis.call('GETRANGE', key, HEADER + first * ENTRY, -1)
      end
      if in_view then
        redis.call('SET', key, pack('<dddd', time, 0, 0, cooldown_end) .. in_view .. new_entries(), 'PX', ttl)
      else
        redis.call('SETRANGE', key, size, new_entries())
        redis.call('SETRANGE', key, 0, pack('<dddd', time, first, 0, cooldown_end))
        redis.call('PEXPIRE', key, ttl)
      end
    end

    -- For a long log: its header, then pairs of a place among the entries in view, counted from 1, and that entry's time.
    -- The first pair is of the last entry.
    function log.reply() return original or {head:sub(1, HEADER), told} end

    return head:sub(1, HEADER), log
  end
end
