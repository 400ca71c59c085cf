-- Runs a concurrent driver's handlers in nginx, each in a context of its own.
--
-- A context takes its job only once it has started, so a timer that nginx drops loses none. One is asked for at a time.
-- It asks for the next before it calls its handler, and nginx runs that within the same turn of its event loop.
local Context = require("jobq.worker.drivers.nginx.context")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

local PAUSE_AFTER_DROP = 0.5 -- nginx logs an alert for each timer that it drops.
local WARNING_INTERVAL = 60
local EXITED = "the handler ended its nginx timer, as ngx.exit does"
local NO_TIMER = "nginx has no timer to spare, so fewer jobs run at once: raise lua_max_running_timers"

local describe_error = core.protect(outcome.of_error)

---@class jobq.NginxHost: jobq.Host
---@field driver jobq.ConcurrentDriver
---@field running table<integer, jobq.NginxContext> by slot
---@field next? jobq.NginxContext the one that has been asked for
---@field listening? jobq.NginxContext
---@field paused_until number
---@field warned_at number
---@field retired? boolean
local Host = {}
Host.__index = Host

function Host:look_for_stop()
  if ngx.worker.exiting() then
    self.driver.loop:stop()
  end
end

---@param slot integer
function Host:free(slot)
  self.running[slot] = nil
  self.driver:free_slot(slot)
  self:wake(self.driver.runner:count_startable())
end

--- The body of a job's context.
---@param context jobq.NginxContext
function Host:run_job(context)
  local driver = self.driver
  local runner, slot = driver.runner, assert(driver:take_slot())
  self.next = nil
  self.is_starved = false
  self:look_for_stop()
  local handler, args, job = runner:begin(slot)
  if not handler then
    return driver:free_slot(slot)
  end
  self.running[slot] = context
  self:wake(runner:count_startable())
  local returned, first, second = xpcall(handler, describe_error, args, job)
  if not context.is_over then
    runner:finish(slot, returned, first, second)
    self:free(slot)
  end
end

function Host:wake(count)
  if count > 0 and self.driver.free[1] and not (self.next or self.retired) and core.now() >= self.paused_until then
    self.next = Context.start(function(context)
      self:run_job(context)
    end)
  end
end

function Host:wake_listeners()
  if not self.listening and core.now() >= self.paused_until then
    self.listening = Context.start(function()
      self.driver:tell_listeners()
      self.listening = nil
    end)
  end
end

function Host:abort(slot, message)
  local context = self.running[slot]
  self.driver.runner:finish(slot, false, outcome.of_abort(message, message ~= EXITED and context.thread or nil))
  context:finish()
  self:free(slot)
end

--- Gives up a context if nginx has dropped its timer.
---@param context jobq.NginxContext?
---@return jobq.NginxContext? context unless it has
function Host:unless_dropped(context)
  if not (context and context:is_dropped()) then
    return context
  end
  context:finish()
  self.is_starved = true
  self.paused_until = core.now() + PAUSE_AFTER_DROP
  if core.now() - self.warned_at > WARNING_INTERVAL then
    self.warned_at = core.now()
    self.driver.context.worker._log("error", NO_TIMER)
  end
end

function Host:tick()
  local driver = self.driver
  self:look_for_stop()
  for slot, context in pairs(self.running) do
    if context:has_exited() then
      self:abort(slot, EXITED)
    end
  end
  if self.listening and self.listening:has_exited() then
    driver.context.worker._log("error", "a listener ended its nginx timer, as ngx.exit does")
    driver:skip_event()
    self.listening:finish()
    self.listening = nil
  end
  self.next = self:unless_dropped(self.next)
  self.listening = self:unless_dropped(self.listening)
  if self.is_starved and core.now() >= self.paused_until then
    self.is_starved = false
    driver:notify()
  end
  if driver.backlog > 0 then
    self:wake_listeners()
  end
end

--- Jobs are still running only if the loop has failed, and it has given those up.
function Host:retire()
  self.retired = true
  for _, context in pairs(self.running) do
    context:finish()
  end
  if self.next then
    self.next:finish()
  end
  if self.listening then
    self.listening:finish()
  end
end

---@param driver jobq.ConcurrentDriver
---@return jobq.Host
return function(driver)
  return setmetatable({ driver = driver, running = {}, paused_until = 0, warned_at = -math.huge }, Host)
end
