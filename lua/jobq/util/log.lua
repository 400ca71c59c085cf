-- Logging. A message is one line whatever a job's text holds, and a failing `log` function harms nothing.
local excerpt = require("jobq.util.excerpt")
local unsafe = require("jobq.util.unsafe")

local log = {}

local MAX_QUOTED = 400

---@param character string
---@return string
local function escape(character)
  return (character:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---@param text string
---@return string
local function shorten(text)
  return #text > MAX_QUOTED and excerpt.start(text, MAX_QUOTED) .. "..." or text
end

--- Users' text, made safe for a line of a log or a terminal.
---@param text string
---@return string
function log.printable(text)
  if #text <= MAX_QUOTED and text:find("^[ -~]*$") then
    return text
  end
  return unsafe.replace(shorten(text), escape)
end

---@param level string
---@param message string
local function default(level, message)
  if ngx then
    ngx.log(level == "error" and ngx.ERR or level == "warn" and ngx.WARN or ngx.INFO, "jobq: ", message)
  elseif level ~= "debug" then
    io.stderr:write(("jobq %s: %s\n"):format(level, message))
  end
end

--- The sinks that escape messages themselves, as JSON does, and so get users' text as it is.
log.escaping_sinks = setmetatable({}, { __mode = "k" })

---@alias jobq.Log fun(level: "debug"|"info"|"warn"|"error", format: string, ...: any)

---@param sink? fun(level: string, message: string)
---@return jobq.Log
function log.new(sink)
  local quote = log.escaping_sinks[sink or default] and shorten or log.printable
  return function(level, format, ...)
    local values = { ... }
    for i, value in ipairs(values) do
      values[i] = type(value) == "string" and quote(value) or value
    end
    pcall(sink or default, level, format:format((table.unpack or unpack)(values)))
  end
end

return log
