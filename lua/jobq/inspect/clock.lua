-- Redis's clock, which every time in a record is by.
local clock = {}

---@class jobq.Clock
---@field now number
---@field next_tick? number the earliest of the queue's schedules

---@param queue jobq.Queue
---@return jobq.Clock?
---@return string? message
---@return string? code
function clock.read(queue)
  local reply, message, code = queue._partitions:call({ script = "clock" })
  if not reply then
    return nil, message, code
  end
  return { now = reply[1] / 1e6, next_tick = reply[2] and reply[2] / 1e6 }
end

return clock
