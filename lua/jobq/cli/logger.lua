-- The log of jobq work: one line an event, on standard error.
local core = require("jobq.core")
local json = require("jobq.util.json")
local log = require("jobq.util.log")
local output = require("jobq.cli.output")

local logger = { LEVELS = { "debug", "info", "warn", "error" } }

local RANKS = { debug = 1, info = 2, warn = 3, error = 4 }

--- Each line is one write, so that the lines of several processes do not mix.
---@param format "text"|"json"
---@param least string the lowest level to write
---@param role "supervisor"|"worker"|"evictor"
---@return fun(level: string, message: string)
function logger.new(format, least, role)
  local function sink(level, message)
    local time = output.time(os.time())
    local pid = core.pid()
    if (RANKS[level] or RANKS.error) < RANKS[least] then
      return
    elseif format == "json" then
      io.stderr:write(json.encode({ time = time, level = level, role = role, pid = pid, message = message }) .. "\n")
    else
      io.stderr:write(("%s %-5s %s[%d] %s\n"):format(time, level, role, pid, output.safe(message)))
    end
  end
  log.escaping_sinks[sink] = format == "json"
  return sink
end

return logger
