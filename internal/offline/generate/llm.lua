-- Reads the LLM requests that envoy-rls asks for, and the usage in their responses. It leaves in its own metadata:
--   body        the request's size in bytes, or "unknown"
--   model       and max_tokens, if the request has them and is read
--   tokens      input, output and cached tokens; bytes of text received; 1 if the counts are final, else 0
local KEPT = 1024 -- bytes of a name or value

local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do set[word] = true end
  return set
end

-- Members whose strings are repeated in each event, and are no part of what was generated.
local ENVELOPE = set_of("id object model role type status item_id system_fingerprint service_tier obfuscation " ..
  "finish_reason modelVersion responseId modality")
local LAST_EVENTS = set_of("message_stop response.completed response.incomplete response.failed")
local BODILESS = set_of("GET HEAD DELETE OPTIONS")

-- These give the names under which a scanner reports the members at those places.
local GEMINI_CONFIG = {maxOutputTokens = "max", max_output_tokens = "max", candidateCount = "choices", candidate_count = "choices"}
local REQUEST = {
  model = "model", n = "choices", max_tokens = "max", max_completion_tokens = "max", max_output_tokens = "max",
  generationConfig = GEMINI_CONFIG, generation_config = GEMINI_CONFIG,
}
local USAGE = {
  prompt_tokens = "prompt", input_tokens = "input", completion_tokens = "output", output_tokens = "output", total_tokens = "total",
  cache_creation_input_tokens = "cache_written", cache_read_input_tokens = "cache_read",
  prompt_tokens_details = {cached_tokens = "cached"}, input_tokens_details = {cached_tokens = "cached"},
}
local RESPONSE = {
  type = "event", usage = USAGE, message = {usage = USAGE}, response = {usage = USAGE},
  usageMetadata = {
    promptTokenCount = "prompt", toolUsePromptTokenCount = "tools", cachedContentTokenCount = "cached",
    candidatesTokenCount = "output", thoughtsTokenCount = "thoughts", totalTokenCount = "total",
  },
}

local function unescape(text)
  return (text:gsub("\\(.)(%x?%x?%x?%x?)", function(mark, digits)
    if mark ~= "u" or #digits < 4 then return (({b = "\b", f = "\f", n = "\n", r = "\r", t = "\t"})[mark] or mark) .. digits end
    local code = tonumber(digits, 16)
    if code < 0x80 then return string.char(code) end
    local last = string.char(0x80 + code % 64)
    if code < 0x800 then return string.char(0xC0 + math.floor(code / 64)) .. last end
    return string.char(0xE0 + math.floor(code / 4096), 0x80 + math.floor(code / 64) % 64) .. last
  end))
end

-- A scanner takes JSON in pieces, in constant memory, and calls found(name, text) for the members that root names.
-- It goes by their place, so nothing inside a string or an answer's content is taken for one.
local function scanner(root, found)
  local json = {text = 0}
  local open, ignored -- the named objects that the scan is in; how deep it is in others
  local key, wanted -- the last member's name; what root says of its value
  local token, size, state -- the start of the current string or number; a string's length; where in a string the scan is

  function json.reset()
    open, ignored, key, wanted, token, size, state = {}, 0, nil, root, "", 0, "outside"
  end

  local function keep(piece, first, last)
    if #token < KEPT then token = token .. piece:sub(first, math.min(last, first + KEPT - #token - 1)) end
  end

  local function end_value()
    if state == "after" and size > 0 and not ENVELOPE[key] then json.text = json.text + math.max(size, 4) end
    if type(wanted) == "string" and token:find("%S") then
      found(wanted, state == "after" and unescape(token) or token:match("^%s*([^%s,]*)"))
      wanted = nil
    end
  end

  local function punctuate(mark)
    if mark == ":" then
      key = token:find("\\", 1, true) and unescape(token) or token
      wanted = ignored == 0 and open[#open] and open[#open][key] or nil
    else
      end_value()
    end
    token, size, state = "", 0, "outside"
    if mark == '"' then
      state = "inside"
    elseif mark == "[" and #open == 0 and ignored == 0 then -- Gemini streams an array of responses.
      wanted = root
    elseif mark == "{" and ignored == 0 and type(wanted) == "table" then
      open[#open + 1], wanted = wanted, nil
    elseif mark == "{" or mark == "[" then
      ignored, wanted = ignored + 1, nil
    elseif mark ~= ":" and ignored > 0 then
      ignored = ignored - 1
    elseif mark ~= ":" then
      open[#open] = nil
      wanted = #open == 0 and root or nil
    end
  end

  function json.feed(piece)
    local at, quote, backslash = 1, 0, 0 -- The next of each is found by a plain search, which is many times faster.
    while at <= #piece do
      local stop
      if state == "escaped" then
        stop, state = at, "inside"
        keep(piece, at, at)
      elseif state == "inside" then
        if quote < at then quote = piece:find('"', at, true) or #piece + 1 end
        if backslash < at then backslash = piece:find("\\", at, true) or #piece + 1 end
        stop = math.min(quote, backslash)
        local mark = piece:sub(stop, stop)
        keep(piece, at, mark == '"' and stop - 1 or stop)
        size = size + stop - at
        state = mark == '"' and "after" or mark == "\\" and "escaped" or "inside"
      else
        stop = piece:find('[%[%]{}":]', at) or #piece + 1
        if state == "outside" and type(wanted) == "string" then keep(piece, at, stop - 1) end
        if stop <= #piece then punctuate(piece:sub(stop, stop)) end
      end
      at = stop + 1
    end
  end

  json.reset()
  return json
end

-- Returns a function that takes server-sent events in pieces, and hands their data to a scanner.
local function events(json, done)
  local head = "" -- the start of the current line
  return function(piece)
    for part, newline in piece:gmatch("([^\n]*)(\n?)") do
      local known = #head
      head = head .. part:sub(1, 12 - known)
      if head:find("^data:") then json.feed(part:sub(math.max(1, 6 - known))) end
      if head:find("^data: ?%[DONE%]") then done() end
      if newline ~= "" then
        if head == "" or head == "\r" then json.reset() end
        head = ""
      end
    end
  end
end

-- Counts are running totals, so the greatest stands.
local function raise(counts, name, text)
  local n = tonumber(text)
  if n and n >= 1 then counts[name] = math.max(counts[name] or 0, math.floor(math.min(n, 1e12))) end
end

local function usage(c, text, final)
  -- Anthropic alone leaves the cache's tokens out of its input.
  local input = c.prompt or (c.input or 0) + (c.cache_written or 0) + (c.cache_read or 0)
  input = input + (c.tools or 0)
  local output = math.max((c.output or 0) + (c.thoughts or 0), (c.total or 0) - input)
  local cached = math.min(c.cached or c.cache_read or 0, input)
  return string.format("%.0f %.0f %.0f %.0f %d", input, output, cached, text, final and input + output > 0 and 1 or 0)
end

local function note(handle, name, text) handle:streamInfo():dynamicMetadata():set(NAMESPACE, name, text) end

local function noted(handle, namespace, name) return (handle:streamInfo():dynamicMetadata():get(namespace) or {})[name] end

function envoy_on_request(handle)
  if noted(handle, ANSWERS, READ) ~= DOMAIN then return end
  local headers = handle:headers()
  if TOKENS then headers:remove("accept-encoding") end -- Usage cannot be read from a compressed response.
  local size = tonumber(headers:get("content-length") or "") or BODILESS[headers:get(":method")] and 0
  note(handle, "body", size and string.format("%.0f", size) or "unknown")
  -- Envoy answers 413 once a body that is held outgrows its buffer, so one of unknown size is not held.
  local body = size and size > 0 and size <= MAX_BODY and handle:body()
  if not body then return end
  local counts, model = {}, nil
  scanner(REQUEST, function(name, text)
    if name == "model" then model = text else raise(counts, name, text) end
  end).feed(body:getBytes(0, body:length()))
  if model then note(handle, "model", model) end
  if counts.max then note(handle, "max_tokens", string.format("%.0f", math.min(counts.max * (counts.choices or 1), 1e12))) end
end

function envoy_on_response(handle)
  if not (TOKENS and noted(handle, NAMESPACE, "body") and noted(handle, ANSWERS, DOMAIN)) then return end
  local counts, final = {}, false
  local json = scanner(RESPONSE, function(name, text)
    if name == "event" then final = final or LAST_EVENTS[text] else raise(counts, name, text) end
  end)
  local kind = (handle:headers():get("content-type") or ""):lower():match("^[^;]*")
  local encoded = (handle:headers():get("content-encoding") or "identity") ~= "identity"
  local feed = json.feed
  if encoded or not (kind:find("json") or kind:find("event%-stream")) then
    feed = function(piece) json.text = json.text + #piece end
  elseif kind:find("event%-stream") then
    feed = events(json, function() final = true end)
  end
  -- If the client hangs up, the script ends inside the loop.
  for chunk in handle:bodyChunks() do
    if chunk:length() > 0 then feed(chunk:getBytes(0, chunk:length())) end
    note(handle, "tokens", usage(counts, json.text, final))
  end
  note(handle, "tokens", usage(counts, json.text, true))
end
