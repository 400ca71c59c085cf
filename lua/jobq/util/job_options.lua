-- A job's options as a line of an export has them, and back.
local core = require("jobq.core")
local exact_json = require("jobq.util.exact_json")

local job_options = {}

local DEFAULTS = core.read_options("")

---@param options table
---@return table? written those that differ from the defaults, if any does
function job_options.write(options)
  local written = {}
  for name, value in pairs(options) do
    if value ~= DEFAULTS[name] then
      written[name] = value == math.huge and "forever" or value
    end
  end
  return next(written) and written or nil
end

--- JSON has no infinity, so a word stands for it in any option that is no name.
---@param name string
---@param value any
---@return any
function job_options.read_endless(name, value)
  local is_endless = (value == "forever" or value == "Infinity") and name ~= "id" and name ~= "group"
  return is_endless and math.huge or value
end

---@param written? table
---@return table options
function job_options.read(written)
  local options = {}
  for name, value in pairs(written or {}) do
    if not rawequal(value, core.null) then
      options[name] = job_options.read_endless(name, exact_json.unbox(value))
    end
  end
  for i, pause in ipairs(type(options.backoff) == "table" and options.backoff or {}) do
    options.backoff[i] = exact_json.unbox(pause)
  end
  return options
end

return job_options
