-- A task that runs in a timer, so that it belongs to no request; at most one timer at a time.
-- Past its limit of running timers nginx accepts a timer and never calls it, so "about to start" expires.
local core = require("jobq.core")
local native = require("jobq.runtime.native")

---@class jobq.TimerTask
---@field task fun(): boolean? returns whether there is more to do
---@field running? boolean
---@field asked_at number
local TimerTask = { START_WITHIN = 0.05 }
TimerTask.__index = TimerTask

---@param task fun(): boolean? should end now and then, since a timer's memory is freed only at its end
---@return jobq.TimerTask
function TimerTask.new(task)
  return setmetatable({ task = task, asked_at = -math.huge }, TimerTask)
end

---@param self jobq.TimerTask
function TimerTask.run(_, self)
  if self.running then
    return
  end
  self.running = true
  local ok, more = xpcall(self.task, debug.traceback)
  self.running, self.asked_at = false, -math.huge
  if not ok then
    error(more, 0)
  elseif more then
    self:start()
  end
end

--- Makes sure that the task is running or about to.
---@return boolean possible
function TimerTask:start()
  if self.running or core.now() - self.asked_at < TimerTask.START_WITHIN then
    return true
  end
  self.asked_at = core.now()
  return native.timer_at(0, TimerTask.run, self) and true or false
end

return TimerTask
