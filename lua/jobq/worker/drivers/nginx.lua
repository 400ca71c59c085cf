-- Runs a worker's loop in the background of an nginx worker process.
--
-- nginx frees a timer's memory only when it ends, so the loop moves to a new timer now and then. Past its limit of
-- running timers nginx drops a call, so one repeating timer makes all those of the loop: whichever of its calls gets
-- to run starts the loop, or takes it over.
local Loop = require("jobq.worker.loop")
local concurrent = require("jobq.worker.drivers.concurrent")
local core = require("jobq.core")
local native = require("jobq.runtime.native")
local new_host = require("jobq.worker.drivers.nginx.host")
local runtime = require("jobq.runtime.nginx")
local timers = require("jobq.worker.drivers.nginx.timers")

local TICK = 0.5
local TIMER_LIFE = 10
local LATE = "nginx had no timer to spare for %.1f s, and the worker starts now: raise lua_max_running_timers"
local TOO_FEW = "nginx has timers for %d jobs at once, not %d: set lua_max_running_timers to %d or more, "
  .. "and worker_connections to twice that"

---@class jobq.Background
---@field worker jobq.Worker
---@field plan jobq.Plan
---@field driver? jobq.ConcurrentDriver that of the plan's loop
---@field has_timers? boolean the plan's slots have been taken from `timers`
---@field since? number when the timer that has the loop took it; nil while none has
---@field ticked_at number
---@field moved jobq.Semaphore says that the loop has left its timer
---@field moving? boolean
---@field over? boolean
local Background = {}
Background.__index = Background

---@param parts jobq.DriverParts
---@return jobq.Driver
local function new_driver(parts)
  return concurrent(parts, runtime, new_host)
end

function Background:take_timers()
  local wanted = self.plan.slots
  local granted, needed = timers.take(wanted)
  self.has_timers = true
  self.plan:set_slots(granted)
  if granted < wanted then
    self.worker._log("error", TOO_FEW, granted, wanted, needed)
  end
end

function Background:finish()
  if self.has_timers then
    self.has_timers = false
    timers.give_back(self.plan.slots)
  end
  self.plan:finish()
end

--- Closes a loop that has ended. Unless the worker was stopped, a later tick starts another.
---@param loop jobq.Loop
---@param raised? string
function Background:close(loop, raised)
  local plan = self.plan
  self.over = not (raised or loop:is_outdated() or plan.failure)
  pcall(loop.close, loop)
  local problem = raised or plan.failure and plan.failure.message
  if problem then
    self.worker._log("error", "the worker has failed, and starts again: %s", problem)
    plan:set_failure(nil)
    runtime.sleep(ngx.worker.exiting() and 0 or 1)
  end
  plan:set_loop(nil)
  if self.over then
    self:finish()
  end
end

--- Takes the loop into this timer, until it is over or has been paused to move.
function Background:work()
  local plan = self.plan
  self.since = core.now()
  if not self.has_timers then
    self:take_timers()
  end
  if not plan.loop then
    local loop, driver = Loop.new(self.worker, plan, new_driver)
    plan:set_loop(loop)
    self.driver = driver --[[@as jobq.ConcurrentDriver]]
  end
  local loop, driver = assert(plan.loop), assert(self.driver)
  if plan.stopped then
    loop:stop()
  end
  loop:set_paused(false)
  local watcher = runtime.spawn(driver.watch, driver)
  local ok, raised = xpcall(loop.work, debug.traceback, loop)
  runtime.cancel(watcher)
  if ok and loop:is_paused() then
    driver:prepare_move()
  else
    self:close(loop, raised)
  end
  self.since = nil
  if self.moving then
    self.moved:post(1)
  end
end

--- Pauses the loop, and waits until it has left its timer.
function Background:evict_loop()
  self.moving = true
  self.plan.loop:set_paused(true)
  self.driver:notify()
  repeat
  until self.moved:wait(60)
  self.moving = false
end

--- A call of the repeating timer.
---@param premature boolean nginx is reloading or quitting
---@param self jobq.Background
function Background.tick(premature, self)
  local plan = self.plan
  local now = core.now()
  local gap = now - self.ticked_at
  self.ticked_at = now
  self.over = self.over or premature or plan.stopped
  if self.moving then
    return
  elseif self.over then
    if not self.since then
      self:finish()
    end
    return
  elseif self.since then
    if now - self.since < TIMER_LIFE or not plan.loop then
      return
    end
    self:evict_loop()
    if not plan.loop then
      return
    end
  elseif gap > 1.5 * TICK then
    self.worker._log("error", LATE, gap)
  end
  self:work()
end

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return true?
---@return string? message
---@return string? code
return function(worker, plan)
  if require("ngx.process").type() == "privileged agent" then -- Handlers would run as root there.
    plan:finish()
    return true
  end
  local self = { worker = worker, plan = plan, ticked_at = core.now(), moved = runtime.semaphore() }
  local ok, problem = native.timer_every(TICK, Background.tick, setmetatable(self, Background))
  if not ok then
    local message = "the worker cannot start: nginx gives it no timer (" .. problem .. "); see lua_max_pending_timers"
    worker._log("error", "%s", message)
    return nil, message, "unavailable"
  end
  native.timer_at(0, Background.tick, self)
  return true
end
