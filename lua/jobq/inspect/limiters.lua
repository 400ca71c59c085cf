-- What operators see of the limiters.
local home = require("jobq.queue.limiters.home")

--- Returns each limiter's totals, and the keys with the most jobs that hold or wait.
---@param client any a jobq.Client
---@param count integer
return function(client, count)
  return home.read(client._router, count)
end
