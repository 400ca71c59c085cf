-- Warnings that thousands of jobs could each give, such as that a deploy has left them without a handler.
local core = require("jobq.core")

local INTERVAL = 60

---@param log jobq.Log
---@return fun(topic: string, format: string, ...: any) warn logs each topic at most once a minute
return function(log)
  local quiet_until = {}
  return function(topic, format, ...)
    if core.now() >= (quiet_until[topic] or -math.huge) then
      quiet_until[topic] = core.now() + INTERVAL
      log("warn", format, ...)
    end
  end
end
