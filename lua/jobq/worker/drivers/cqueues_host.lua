-- Runs a concurrent driver's handlers on cqueues. Each slot is a task that runs one job after another, so a freed slot
-- takes the next job in hand without the loop, which may be waiting for Redis.
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")
local runtime = require("jobq.runtime.cqueues")

local describe_error = core.protect(outcome.of_error)

---@class jobq.CqueuesHost: jobq.Host
---@field driver jobq.ConcurrentDriver
---@field tasks table<integer, jobq.Task> by slot
---@field idle integer slots that are waiting for a job and have not been woken
---@field jobs jobq.Semaphore wakes idle slots
---@field events jobq.Semaphore wakes the listeners' task
---@field retired? boolean
local Host = {}
Host.__index = Host

--- The body of a slot's task.
---@param slot integer
function Host:run_slot(slot)
  local driver = self.driver
  local runner = driver.runner
  while true do
    local handler, args, job = runner:begin(slot)
    if handler then
      runner:finish(slot, xpcall(handler, describe_error, args, job))
      driver:notify()
    else
      driver:notify()
      self.idle = self.idle + 1
      repeat
      until self.jobs:wait(60)
    end
  end
end

function Host:abort(slot, message)
  local task, runner = self.tasks[slot], self.driver.runner
  if runner:is_in_use(slot) then
    runner:finish(slot, false, outcome.of_abort(message, task.thread))
  end
  runtime.cancel(task)
  self.tasks[slot] = nil
  self.driver:free_slot(slot)
end

---@param slot integer
function Host:start_slot(slot)
  local claims = self.driver.context.claims
  self.tasks[slot] = runtime.spawn_guarded(function()
    self:run_slot(slot)
  end, function(thread, ...)
    return select(2, claims:call(slot, thread, coroutine.resume, thread, ...))
  end, function(message)
    self:abort(slot, message)
  end)
end

function Host:wake(count)
  local woken = math.min(count, self.idle)
  if woken > 0 then
    self.idle = self.idle - woken
    self.jobs:post(woken)
  end
  for _ = 1, self.retired and 0 or math.min(count - woken, #self.driver.free) do
    self:start_slot(assert(self.driver:take_slot()))
  end
end

function Host:wake_listeners()
  self.events:post(1)
end

function Host:run_listeners()
  while not self.retired do
    self.driver:tell_listeners()
    self.events:wait(60)
  end
end

function Host.tick() end

--- Jobs are still running only if the loop has failed, and it has given those up.
function Host:retire()
  self.retired = true
  for _, task in pairs(self.tasks) do
    runtime.cancel(task)
  end
  self.events:post(1)
end

---@param driver jobq.ConcurrentDriver
---@return jobq.Host
return function(driver)
  local self = { driver = driver, tasks = {}, idle = 0, jobs = runtime.semaphore(), events = runtime.semaphore() }
  runtime.spawn(Host.run_listeners, self)
  return setmetatable(self, Host)
end
