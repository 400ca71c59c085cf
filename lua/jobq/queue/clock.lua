-- Redis's clock, which every time in a record is by.
local reads = require("jobq.storage.reads")

local clock = {}

---@class jobq.Clock
---@field now number
---@field next_tick? number the earliest of the queue's schedules

---@param queue jobq.Queue
---@return jobq.Clock?
---@return string? message
---@return string? code
function clock.read(queue)
  return reads.clock(queue._partitions)
end

return clock
