-- A queue's settings, in the form that q:configure takes.
local foreign_options = require("jobq.queue.foreign_options")
local read_stored = require("jobq.queue.settings").read

local settings = {}

---@param n? number
---@param milliseconds? number
---@return any rate
function settings.join_rate(n, milliseconds)
  return n and { n = n, per = milliseconds / 1000 }
end

--- Also gives `paused`.
---@param queue jobq.Queue
---@return table? settings
---@return string? message
---@return string? code
function settings.read(queue)
  local stored, message, code = read_stored(queue._partitions, "read")
  if not stored then
    return nil, message, code
  end
  stored.rate = settings.join_rate(stored.rate, stored.per)
  stored.per = nil
  stored.group_rate = settings.join_rate(stored.group_rate, stored.group_per)
  stored.group_per = nil
  stored.ordered = stored.ordered and true
  stored.dead_ttl = stored.dead_ttl and stored.dead_ttl / 1000
  stored.foreign_options = stored.foreign_options and foreign_options.read(stored.foreign_options)
  stored.paused = stored.paused ~= nil
  stored.partitions = #queue._partitions.list
  return stored
end

return settings
