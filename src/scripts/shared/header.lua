-- The jobq:job field: "VERSION|TYPE TAGS|OPTIONS|NAME". The core writes it; src/options.c has the same defaults.
local header = { FOREVER = -1, FOREIGN = "*" }

-- stylua: ignore
local LETTERS = {
  a = "attempts", b = "backoff", d = "dedup", e = "expires", k = "keep", m = "debounce_max", n = "debounce",
  p = "priority", r = "replace", s = "at", t = "timeout", u = "until_finished", w = "delay", z = "kib",
}

---@class jobq.script.Header
---@field name string
---@field tags string
---@field attempts number
---@field backoff number
---@field dedup number
---@field keep number
---@field priority number
---@field [string] any

local parsed = {}

--- What cannot be read gets the defaults: the worker finds the damage, and the job dies of it.
---@param text string
---@return jobq.script.Header
function header.parse(text)
  local h = parsed[text]
  if not h then
    local tags, options, name = text:match("^1|([^|]*)|([^|]*)|(.*)$")
    h = { tags = tags or "", name = name or "", attempts = 3, backoff = 1000, dedup = 10000, keep = 0, priority = 0 }
    for letter, digits in (options or ""):gmatch("(%l)(%-?%d+)") do
      h[LETTERS[letter] or letter] = #digits <= 13 and tonumber(digits) or h[LETTERS[letter] or letter]
    end
    parsed[text] = h
  end
  return h
end

--- The header of an adopted job: all arguments are strings, and all options are the defaults.
---@param name string
---@return string
function header.foreign(name)
  return "1|" .. header.FOREIGN .. "||" .. name
end

return header
