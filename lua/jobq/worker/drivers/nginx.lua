-- Runs a worker in the background of an nginx worker process.
--
-- nginx frees a timer's memory only when it ends, so the loop moves to a new timer now and then, and the old one ends
-- with its last job. Past its limit of running timers nginx drops a call without a word, so one repeating timer makes
-- all the others: whichever of its calls gets to run starts the loop, or takes it over.
local Loop = require("jobq.worker.loop")
local concurrent = require("jobq.worker.drivers.concurrent")
local core = require("jobq.core")
local runtime = require("jobq.runtime.nginx")

local TICK = 0.5
local TIMER_LIFE = 10
local MAX_TIMERS = 4 -- While this many have jobs running, the loop stays where it is.
local TIMER_ENDED = "a handler ended the worker's nginx timer, as ngx.exit does"

---@class jobq.Background
---@field worker jobq.Worker
---@field plan jobq.Plan
---@field driver? jobq.ConcurrentDriver that of the plan's loop
---@field hosts table<jobq.Host, integer> those whose timer is running, and their ticks when they were last looked at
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
  return concurrent(parts, runtime)
end

--- Called when no timer has the loop any longer.
function Background:release_loop()
  self.since = nil
  if self.moving then
    self.moved:post(1)
  end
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
    plan:finish()
  end
end

--- The loop's task. It ends when the loop is over, or has been paused to move.
---@param loop jobq.Loop
function Background:work(loop)
  local ok, raised = xpcall(loop.work, debug.traceback, loop)
  if ok and loop:is_paused() then
    self.driver:prepare_move()
  else
    self:close(loop, raised)
  end
  self:release_loop()
end

--- Takes the loop into this timer, and serves its slots.
function Background:host()
  local plan = self.plan
  if not plan.loop then
    local loop, driver = Loop.new(self.worker, plan, new_driver)
    plan:set_loop(loop)
    self.driver = driver --[[@as jobq.ConcurrentDriver]]
  end
  local loop = assert(plan.loop)
  local host = self.driver:new_host(function()
    if ngx.worker.exiting() and plan.loop == loop then
      loop:stop()
    end
  end)
  loop:set_paused(false)
  self.since = core.now()
  self.hosts[host] = -1
  runtime.spawn(self.work, self, loop)
  host:serve()
  self.hosts[host] = nil
end

--- ngx.exit in a handler destroys every task of its timer. A host that lives has ticked since the last look at it.
---@return integer timers that are still running
function Background:check_hosts()
  local count = 0
  for host, ticks in pairs(self.hosts) do
    if host.ticks == ticks then
      self.worker._log("error", "%s; the worker goes on in a new one", TIMER_ENDED)
      self.hosts[host] = nil
      host:abandon(TIMER_ENDED)
      if host.driver.host == host then
        host.driver:recover()
        self:release_loop()
      end
    else
      self.hosts[host] = host.ticks
      count = count + 1
    end
  end
  return count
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
  local timers = MAX_TIMERS
  if gap > TICK / 2 and not premature then
    timers = self:check_hosts()
  end
  self.ticked_at = now
  self.over = self.over or premature or plan.stopped
  if self.moving then
    return
  elseif self.over then
    if not self.since then
      plan:finish()
    end
    return
  elseif self.since then
    if now - self.since < TIMER_LIFE or timers >= MAX_TIMERS or not plan.loop then
      return
    end
    self:evict_loop()
    if not plan.loop then
      return
    end
  elseif gap > 1.5 * TICK then
    local warning = "nginx had no timer to spare for %.1f s, and the worker starts now: raise lua_max_running_timers"
    self.worker._log("warn", warning, gap)
  end
  self:host()
end

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return true?
---@return string? message
---@return string? code
return function(worker, plan)
  local self = { worker = worker, plan = plan, hosts = {}, ticked_at = core.now(), moved = runtime.semaphore() }
  local ok, problem = ngx.timer.every(TICK, Background.tick, setmetatable(self, Background))
  if not ok then
    local message = "the worker cannot start: nginx gives it no timer (" .. problem .. "); see lua_max_pending_timers"
    worker._log("error", "%s", message)
    return nil, message, "unavailable"
  end
  ngx.timer.at(0, Background.tick, self)
  return true
end
