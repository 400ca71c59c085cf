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
---@field hosts table<jobq.Host, integer> those whose timer is running, and their ticks when they were last looked at
---@field since? number when the timer that has the loop took it; nil while none has
---@field ticked_at number
---@field moved jobq.Semaphore says that the loop has left its timer
---@field moving? boolean
---@field over? boolean
local Background = {}
Background.__index = Background

---@param loop jobq.Loop
---@return jobq.Driver
local function new_driver(loop)
  return concurrent(loop, runtime)
end

--- The loop's task. It ends when the loop is over, or has been paused to move.
---@param loop jobq.Loop
function Background:work(loop)
  local worker = self.worker
  local ok, problem = xpcall(loop.work, debug.traceback, loop)
  if ok and loop.paused then
    for _, wakeup in ipairs(loop.wakeups) do -- A socket belongs to its timer, and may have taken a wake-up.
      for _, source in ipairs(wakeup.replies and wakeup.sources or {}) do
        source.due = math.min(source.due, core.now())
      end
      wakeup:close()
    end
  else
    self.over = ok and not loop:is_outdated() and not self.plan.failure
    pcall(loop.close, loop)
    problem = problem or self.plan.failure and self.plan.failure.message
    if problem then
      worker._log("error", "the worker has failed, and starts again: %s", problem)
      self.plan.failure = nil
      runtime.sleep(ngx.worker.exiting() and 0 or 1)
    end
    worker._loop, worker._running = nil, not self.over
  end
  self.since = nil
  if self.moving then
    self.moved:post(1)
  end
end

--- Takes the loop into this timer, and serves its slots.
function Background:host()
  local worker = self.worker
  local loop = worker._loop or Loop.new(worker, self.plan, new_driver)
  local host = (loop.driver --[[@as jobq.ConcurrentDriver]]):new_host()
  worker._loop, loop.paused, self.since, self.hosts[host] = loop, false, core.now(), -1
  function host.look_for_stop()
    if ngx.worker.exiting() and worker._loop == loop then
      loop.claims:stop()
    end
  end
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
        self.since = nil
        if self.moving then
          self.moved:post(1)
        end
      end
    else
      self.hosts[host], count = host.ticks, count + 1
    end
  end
  return count
end

--- A call of the repeating timer.
---@param premature boolean nginx is reloading or quitting
---@param self jobq.Background
function Background.tick(premature, self)
  local worker, now = self.worker, core.now()
  local gap = now - self.ticked_at
  local timers = gap > TICK / 2 and not premature and self:check_hosts() or MAX_TIMERS
  self.ticked_at = now
  self.over = self.over or premature or worker._stopped
  if self.over or self.moving then
    worker._running = worker._running and (self.since ~= nil or self.moving)
    return
  elseif self.since and (now - self.since < TIMER_LIFE or timers >= MAX_TIMERS) then
    return
  elseif self.since and worker._loop then
    self.moving, worker._loop.paused = true, true
    local driver = worker._loop.driver --[[@as jobq.ConcurrentDriver]]
    driver:notify()
    repeat
    until self.moved:wait(60)
    self.moving = false
    if not worker._loop then
      return
    end
  elseif self.since then
    return
  elseif gap > 1.5 * TICK then
    local warning = "nginx had no timer to spare for %.1f s, and the worker starts now: raise lua_max_running_timers"
    worker._log("warn", warning, gap)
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
