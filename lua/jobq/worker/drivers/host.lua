-- The parent of a concurrent driver's slots. It starts their tasks, and cancels those whose handler is past its timeout
-- or the grace period. In nginx only a task's parent may cancel it, and one host serves for one timer.
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

local TICK = 0.015
local IDLE_TICK = 0.1

local describe_error = core.protect(outcome.of_error)

---@class jobq.Host
---@field driver jobq.ConcurrentDriver
---@field runner jobq.Runner
---@field claims table the core's
---@field tasks table<integer, {thread: any}> by slot
---@field idle integer slots that are waiting for a job and have not been woken
---@field wanted integer slots to start
---@field jobs jobq.Semaphore wakes idle slots
---@field events jobq.Semaphore wakes the listeners' task
---@field signal jobq.Semaphore wakes `serve`
---@field listening? boolean the listeners' task is alive
---@field ticks integer turns that `serve` has made
---@field look_for_stop? fun() tells the claims of a stop that no signal has told them of
---@field retired? boolean it takes no more jobs, and `serve` returns when its last has ended
local Host = {}
Host.__index = Host

---@param driver jobq.ConcurrentDriver
---@param look_for_stop? fun()
---@return jobq.Host
function Host.new(driver, look_for_stop)
  local semaphore = driver.runtime.semaphore
  return setmetatable({
    driver = driver,
    runner = driver.runner,
    claims = driver.context.claims,
    look_for_stop = look_for_stop,
    tasks = {},
    idle = 0,
    wanted = 0,
    ticks = 0,
    jobs = semaphore(),
    events = semaphore(),
    signal = semaphore(),
  }, Host)
end

--- Makes up to so many more slots look for a job.
---@param count integer
function Host:wake(count)
  local woken = math.min(count, self.idle)
  if woken > 0 then
    self.idle = self.idle - woken
    self.jobs:post(woken)
  end
  local wanted = math.min(count - woken, #self.driver.free)
  if wanted > self.wanted then
    self.wanted = wanted
    self.signal:post(1)
  end
end

function Host:wake_listeners()
  self.events:post(1)
end

function Host:retire()
  self.retired = true
  self:wake(self.idle)
  self.events:post(1)
  self.signal:post(1)
end

---@param slot integer
function Host:free(slot)
  self.tasks[slot] = nil
  self.driver:free_slot(slot)
  if self.retired then
    self.signal:post(1)
  end
end

--- The body of a slot's task.
---@param slot integer
---@param task table
function Host:run_slot(slot, task)
  local driver = self.driver
  local runner = self.runner
  while not self.retired do
    if self.look_for_stop then
      self.look_for_stop()
    end
    local handler, args, job = runner:begin(slot)
    if handler then
      local returned, first, second = xpcall(handler, describe_error, args, job)
      if self.tasks[slot] ~= task then -- nginx can resume a cancelled task through a coroutine that the handler made.
        return
      end
      runner:finish(slot, returned, first, second)
      driver:notify()
    else
      driver:notify()
      self.idle = self.idle + 1
      repeat
      until self.jobs:wait(60)
    end
  end
  self:free(slot)
end

--- Ends the job of a slot whose task will not go on.
---@param slot integer
---@param message string
function Host:abort(slot, message)
  local task = self.tasks[slot]
  local runner = self.runner
  if runner:is_in_use(slot) then
    runner:finish(slot, false, outcome.of_abort(message, self.driver.runtime.thread_of(task.thread)))
  end
  self.driver.runtime.cancel(task.thread)
  self:free(slot)
end

--- Ends the jobs of a host whose tasks have all been destroyed. As at a crash, a job is charged only if it ran alone.
---@param message string
function Host:abandon(message)
  local runner = self.runner
  local busy = {}
  self.retired = true
  for slot in pairs(self.tasks) do
    if runner:is_in_use(slot) then
      table.insert(busy, slot)
    end
    self:free(slot)
  end
  for _, slot in ipairs(busy) do
    runner:finish(slot, false, outcome.of_crash(message, #busy))
  end
end

function Host:start_slots()
  local driver = self.driver
  local claims = self.claims
  while self.wanted > 0 and driver.free[1] and not self.retired do
    local slot = assert(driver:take_slot())
    local task = {}
    self.wanted = self.wanted - 1
    self.tasks[slot] = task
    task.thread = driver.runtime.spawn_guarded(function()
      self:run_slot(slot, task)
    end, function(thread, ...)
      return select(2, claims:call(slot, thread, coroutine.resume, thread, ...))
    end, function(message)
      self:abort(slot, message)
    end)
  end
  self.wanted = 0
end

function Host:run_listeners()
  while not self.retired do
    self.driver:tell_listeners()
    self.events:wait(60)
  end
  self.listening = false
  self.signal:post(1)
end

function Host:abort_interrupted()
  for _, slot in ipairs(self.claims:interrupted()) do
    if self.tasks[slot] then
      self:abort(slot, "interrupted by jobq")
    end
  end
end

--- Runs until the host is retired and its tasks have ended.
function Host:serve()
  local driver = self.driver
  local was_stopping = false
  self.listening = true
  driver.runtime.spawn(self.run_listeners, self)
  while not self.retired or next(self.tasks) or self.listening do
    self:start_slots()
    self.signal:wait(self.runner.running > 0 and TICK or IDLE_TICK)
    self.ticks = self.ticks + 1
    if self.look_for_stop then
      self.look_for_stop()
    end
    if not driver.closed then
      self:abort_interrupted()
    end
    if not (was_stopping or driver.closed) and self.claims:stopping() then
      was_stopping = true
      driver:notify()
    end
  end
end

return Host
