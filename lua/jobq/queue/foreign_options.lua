-- The setting `foreign_options`, which is stored as the letters that a job's header has for them.
local check = require("jobq.util.check")
local core = require("jobq.core")

local foreign_options = {}

-- A foreign job gets its options at its first fetch, which is too late for those about its enqueue or its wait.
local NAMES = { "attempts", "backoff", "backoff_max", "deadline", "keep", "timeout" }

--- Returns the text to store, or false if that is nothing.
---@param given table
---@return string|false
function foreign_options.write(given)
  local rules = {}
  for _, name in ipairs(NAMES) do
    rules[name] = true
  end
  for name in pairs(given) do
    if not rules[name] then
      check.misuse("option 'foreign_options' takes only %s; not %s", table.concat(NAMES, ", "), tostring(name))
    end
  end
  local problem, letters = core.check_defaults(given)
  if problem then
    check.misuse("in option 'foreign_options', %s", (problem:gsub("^option '(.-)'", "%1")))
  end
  return letters ~= "" and letters
end

--- Returns the options that differ from the defaults.
---@param letters any
---@return table
function foreign_options.read(letters)
  local options = core.read_options(tostring(letters))
  for name, default in pairs(core.read_options("")) do
    if options[name] == default or options[name] == false then
      options[name] = nil
    end
  end
  return options
end

return foreign_options
