-- The jobq:job field: "VERSION|TYPE TAGS|OPTIONS|NAME". The core writes it; src/codec/options.c has the same defaults.
local header = { FOREVER = -1, FOREIGN = "*" }

---@class jobq.script.Header
---@field name string
---@field tags string
---@field attempts number
---@field backoff number
---@field pauses? number[] a list that was given as `backoff`
---@field dedup number
---@field keep number
---@field priority number
---@field is_placed? boolean an option may put it elsewhere than at the end of the list, note something beside it, or
--- need a feature
---@field [string] any

local parsed = {}

---@param h jobq.script.Header
---@param options string
local function read_options(h, options)
  -- stylua: ignore
  local names = {
    a = "attempts", b = "backoff", d = "dedup", e = "expires", k = "keep", m = "debounce_max", n = "debounce",
    p = "priority", r = "replace", s = "at", t = "timeout", u = "until_finished", w = "delay", z = "kib",
    c = "backoff_max", x = "deadline", g = "grouped",
  }
  for letter, digits in options:gmatch("(%l)(%-?%d+)") do
    if letter == "q" then
      h.stamp = #digits <= 16 and digits:find("^%d") and digits or nil
    elseif letter == "l" and #digits <= 13 then
      h.pauses, h.is_placed = h.pauses or {}, true
      h.pauses[#h.pauses + 1] = tonumber(digits)
    elseif names[letter] and #digits <= 13 then
      h[names[letter]] = tonumber(digits)
      h.is_placed = h.is_placed or not ("abdktu"):find(letter, 1, true)
    end
  end
end

--- A header that cannot be read gives the defaults. The worker then finds the damage, and reports the job as dead.
---@param text string
---@return jobq.script.Header
function header.parse(text)
  local h = parsed[text]
  if not h then
    local tags, options, name = text:match("^1|([^|]*)|([^|]*)|(.*)$")
    h = { tags = tags or "", name = name or "", attempts = 3, backoff = 1000, dedup = 10000, keep = 0, priority = 0 }
    if options and options ~= "" then
      read_options(h, options)
    end
    parsed[text] = h
  end
  return h
end

---@param text string
---@param stamp string the enqueue time
---@return string
function header.with_stamp(text, stamp)
  local options = text:match("^[^|]*|[^|]*|()")
  return text:sub(1, options - 1) .. "q" .. stamp .. text:sub(options)
end

--- The header of an adopted job: all arguments are strings.
---@param name string
---@param options? string their letters
---@param kib? number
---@return string
function header.foreign(name, options, kib)
  return "1|" .. header.FOREIGN .. "|" .. (options or "") .. (kib and kib >= 2 and "z" .. kib or "") .. "|" .. name
end

return header
