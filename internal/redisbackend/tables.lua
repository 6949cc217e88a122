-- One step of reading or writing a table; see tables.Store. ARGV[1] names the step.
--
-- KEYS[1]  a hash. Numbered fields are pieces; the table is those from `first` to `last`, and `summary` describes it.
--          Others that are left over lie between `low` and `high`. `writer` holds the table until `until`, has made `steps`
--          puts and commits, and has `put` so many pieces after `last`.
--
--          further ARGV                                          Reply
-- head                                                           first, last, summary, 1 if it is held
-- read     the first and last piece wanted                       some of them, from the first on
-- hold     a writer, for how many milliseconds, its steps        1; 0 if another holds it
-- put      the same three, a piece, 1 even if Redis is full      1; 0 if the hold or a step is lost
-- commit   the same three, the summary, 1 to drop older pieces   as for head; nothing if the hold or a step is lost
-- release  the same three                                        1; 0 if more is left to delete
--
-- A step that is sent again, since its reply was lost, is not made twice.
local key, step = KEYS[1], ARGV[1]

-- A step reads or deletes no more than this, so that none holds Redis for long.
local MAX_PIECES, MAX_BYTES, MAX_DELETED = 256, 128 * 1024, 32

local function number(field, default) return tonumber(redis.call('hget', key, field)) or default end

local first, last, held = number('first', 1), number('last', 0), number('until', 0) - now

local function head()
  return {tostring(first), tostring(last), redis.call('hget', key, 'summary') or '', held > 0 and '1' or '0'}
end

if step == 'head' then
  return head()
elseif step == 'read' then
  local pieces, bytes, from = {}, 0, tonumber(ARGV[2])
  for n = from, math.min(tonumber(ARGV[3]), from + MAX_PIECES - 1) do
    local piece = bytes < MAX_BYTES and redis.call('hget', key, n)
    if not piece then break end
    pieces[#pieces + 1], bytes = piece, bytes + #piece
  end
  return pieces
end

local writer, life, steps = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local deadline = string.format('%.0f', now + life)
local holds = redis.call('hget', key, 'writer') == writer

-- Redis allows a deletion when it is out of memory, and then lets the rest of the script write too.
if step ~= 'put' or ARGV[6] == '1' then redis.call('hdel', key, '') end

if step == 'hold' then
  if holds then return 1 end
  if held > 0 and held <= 2 * life then return 0 end -- A longer hold means that the clock has stepped back.
  redis.call('hset', key, 'writer', writer, 'until', deadline, 'steps', 0, 'put', 0)
  return 1
end

local made = holds and number('steps') -- A failover can keep the hold, and lose the latest steps.
local put, low, high = number('put', 0), number('low', 1), number('high', 0)

if step == 'put' then
  if made ~= steps then return made == steps + 1 and 1 or 0 end
  local n = last + put + 1
  redis.call('hset', key, n, ARGV[5], 'steps', steps + 1, 'put', put + 1, 'high', math.max(high, n), 'until', deadline)
  return 1
elseif step == 'commit' then
  if made ~= steps then return made == steps + 1 and head() or {} end
  first, last = ARGV[6] == '1' and last + 1 or first, last + put
  redis.call('hset', key, 'first', first, 'last', last, 'summary', ARGV[5], 'steps', steps + 1, 'put', 0, 'until', deadline)
  return head()
end

if not holds then return 1 end
redis.call('hdel', key, 'steps', 'put')
for _ = 1, MAX_DELETED do
  if low < first then
    redis.call('hdel', key, low)
    low = low + 1
  elseif high > last then
    redis.call('hdel', key, high)
    high = high - 1
  end
end
redis.call('hset', key, 'low', low, 'high', high)
if low < first or high > last then return 0 end
redis.call('hdel', key, 'writer', 'until')
if redis.call('hexists', key, 'summary') == 0 then redis.call('del', key) end
return 1
