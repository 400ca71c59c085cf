-- The driver for many jobs at once, on cqueues and in nginx. Each slot is a task that runs one job after another, so a
-- freed slot takes the next job in hand without the loop, which may be waiting for Redis.
local Host = require("jobq.worker.drivers.host")
local core = require("jobq.core")
local events = require("jobq.worker.events")

-- A sync takes Redis longer the more claims a worker holds. Pausing this long for each makes them fewer and larger.
local PAUSE_PER_CLAIM = 150e-6

---@class jobq.ConcurrentDriver: jobq.Driver
---@field loop jobq.Loop
---@field context jobq.Context
---@field runner jobq.Runner
---@field fetcher jobq.Fetcher
---@field wakeups jobq.Wakeup[]
---@field runtime jobq.Runtime
---@field host jobq.Host the one that new slots go to
---@field free integer[] the numbers of the slots that have no task
---@field signal jobq.Semaphore wakes the loop
---@field signalled? boolean
---@field events jobq.Event[] those that no listener has heard yet
---@field readers table<jobq.Wakeup, jobq.Semaphore>
---@field sent_at number
---@field closed? boolean
local Concurrent = {}
Concurrent.__index = Concurrent

--- Makes the loop take another turn.
function Concurrent:notify()
  if not self.signalled then
    self.signalled = true
    self.signal:post(1)
  end
end

---@return integer? slot one that has no task
function Concurrent:take_slot()
  return table.remove(self.free)
end

---@param slot integer whose task has ended
function Concurrent:free_slot(slot)
  table.insert(self.free, slot)
  self:notify()
end

---@return number time when the next job in hand has waited too long for a slot
function Concurrent:patience()
  local claim = self.runner:next_claim()
  if not claim then
    return math.huge
  end
  return claim.ready_at + self.fetcher:budget()
end

--- Jobs that have waited too long for a slot are handed back, as those behind a slow handler are in a serial worker.
function Concurrent:run()
  local runner = self.runner
  self.sent_at = core.now()
  if runner.running == self.context.slots and self.sent_at > self:patience() then
    runner:hand_back()
    self.loop:slow_down()
    return true
  end
  self.host:wake(runner:count_startable())
  return false
end

--- Listeners may wait too, so they run in a task, one event after another.
function Concurrent:announce(found)
  table.move(found, 1, #found, #self.events + 1, self.events)
  self.backlog = self.backlog + #found
  if self.closed then
    self:tell_listeners()
  else
    self.host:wake_listeners()
  end
end

function Concurrent:tell_listeners()
  while self.events[1] do
    local found = self.events
    self.events = {}
    for _, event in ipairs(found) do
      events.announce(self.context.worker, event)
    end
    self.backlog = self.backlog - #found
    self:notify()
  end
end

function Concurrent:listen(wakeup)
  if self.readers[wakeup] then
    return self.readers[wakeup]:post(1)
  end
  local armed = self.runtime.semaphore()
  local task = self.runtime.spawn(function()
    while true do
      while wakeup.replies do
        wakeup:read(core.now() + 1)
        self:notify()
      end
      armed:wait(60)
    end
  end)
  self.readers[wakeup] = armed
  wakeup:set_reader(function()
    self.readers[wakeup] = nil
    self.runtime.cancel(task)
  end)
end

function Concurrent:wait(deadline)
  deadline = math.min(deadline, math.max(self:patience(), core.now() + 0.001))
  if deadline > 0 and self.signal:wait(deadline - core.now()) then
    self.signalled = false
  end
  if self.fetcher:has_new_jobs() then
    return
  end
  local pause = self.context:count_claims() * PAUSE_PER_CLAIM - (core.now() - self.sent_at)
  if pause >= 0.001 then
    self.runtime.sleep(pause)
  end
end

--- Closes the sockets that belong to the loop's present task, before the loop moves to another.
function Concurrent:prepare_move()
  for _, wakeup in ipairs(self.wakeups) do
    wakeup:abandon()
  end
end

--- Lets the loop go on after its task was destroyed at any point, together with the tasks that it had started.
function Concurrent:recover()
  self.context.claims:hand_back()
  self.readers = {}
  self.backlog = #self.events
  for _, wakeup in ipairs(self.wakeups) do
    wakeup:set_reader(nil)
    wakeup:close()
  end
  for _, source in ipairs(self.context.sources) do
    source:sync_by(0)
  end
end

function Concurrent:close()
  self.closed = true
  self.host:retire()
end

--- Makes a new host the one that slots go to. The caller has to run its `serve`.
---@param look_for_stop? fun() see jobq.Host
---@return jobq.Host
function Concurrent:new_host(look_for_stop)
  if self.host then
    self.host:retire()
  end
  self.host = Host.new(self, look_for_stop)
  return self.host
end

---@param parts jobq.DriverParts
---@param runtime jobq.Runtime
---@return jobq.ConcurrentDriver
return function(parts, runtime)
  local free = {}
  for slot = parts.context.slots, 1, -1 do
    table.insert(free, slot)
  end
  return setmetatable({
    loop = parts.loop,
    context = parts.context,
    runner = parts.runner,
    fetcher = parts.fetcher,
    wakeups = parts.wakeups,
    runtime = runtime,
    signal = runtime.semaphore(),
    free = free,
    events = {},
    readers = {},
    backlog = 0,
    sent_at = 0,
  }, Concurrent)
end
