-- The field jobq:job of a job's hash: "VERSION|TYPES|OPTIONS|NAME". The C core writes it.
local memo = require("store.memo")
local numbers = require("store.numbers")
local options = require("jobq.protocol.options")

-- A header with the types UNTYPED has only strings as arguments.
local header = { UNTYPED = "*" }

local MAX_STAMP_DIGITS, MAX_OPTION_DIGITS = 16, 13
local DEFAULTS = { __index = options.DEFAULTS }

-- These options matter only when a job runs or ends, or when its marker is written.
local NOT_FOR_WAITING =
  { attempts = true, backoff = true, dedup = true, keep = true, timeout = true, unique_until = true }

---@class jobq.script.Header
---@field text string
---@field name string
---@field types string
---@field attempts number
---@field backoff number
---@field pauses? number[] a list that was given as `backoff`
---@field dedup number
---@field keep number
---@field priority number
---@field stamp? string the enqueue time
---@field has_options? boolean one may put the job elsewhere than at the end of the list, or need a note or a feature
---@field [string] any

---@param parsed jobq.script.Header
---@param name string
---@param digits string
local function set_option(parsed, name, digits)
  if name == "stamp" then
    parsed.stamp = #digits <= MAX_STAMP_DIGITS and digits:match("^%d+") or nil
  elseif #digits <= MAX_OPTION_DIGITS then
    if name == "pause" then
      parsed.pauses = parsed.pauses or {}
      table.insert(parsed.pauses, tonumber(digits))
    else
      parsed[name] = tonumber(digits)
    end
    parsed.has_options = parsed.has_options or not NOT_FOR_WAITING[name]
  end
end

--- A header that cannot be read gives the defaults. The worker then finds the damage, and reports the job as dead.
---@param text string
---@return jobq.script.Header
local function read(text)
  local types, letters, name = text:match("^1|([^|]*)|([^|]*)|(.*)$")
  local parsed = setmetatable({ text = text, types = types or "", name = name or "", has_options = false }, DEFAULTS)
  if letters and letters ~= "" then
    for letter, digits in letters:gmatch("(%l)(%-?%d+)") do
      local option = options.GIVEN[letter] or options.NOTED[letter]
      if option then
        set_option(parsed, option, digits)
      end
    end
  end
  return parsed
end

header.parse = memo.of(read)

--- Reads the header of a job that is being enqueued. With its enqueue time, it is `before_stamp`, that time and
--- `after_stamp`. Its `marker_life` is `dedup` in digits. A job that replaces another heeds no marker, and takes none.
---@type fun(text: string): jobq.script.Header
header.parse_new = memo.of(function(text)
  local parsed = read(text)
  local before, after = text:match("^([^|]*|[^|]*|)(.*)$")
  parsed.before_stamp = before .. "q"
  parsed.after_stamp = after
  parsed.marker_life = numbers.digits(parsed.dedup)
  parsed.heeds_marker = not (parsed.replace or parsed.debounce)
  return parsed
end)

--- Tells whether a header is whole and lacks the letter of a priority, at a fraction of the cost of reading it.
---@param text string
---@return boolean
function header.lacks_priority(text)
  return text:find("^1|[^|]*|[^|p]*|") ~= nil
end

---@param name string
---@param letters string its options
---@return string
function header.untyped(name, letters)
  return "1|" .. header.UNTYPED .. "|" .. letters .. "|" .. name
end

return header
