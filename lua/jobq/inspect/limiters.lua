-- What operators see of the limiters.
local slot = require("jobq.queue.limiters.slot")

--- Returns each limiter's totals, and the keys with the most jobs that hold or wait.
---@param client any a jobq.Client
---@param count integer
return function(client, count)
  return slot.read(client._router, count)
end
