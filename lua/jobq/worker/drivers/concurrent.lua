-- The driver for many jobs at once, on cqueues and in nginx. Each slot is a task that runs one job after another, so a
-- freed slot takes the next job in hand without the loop, which may be waiting for Redis.
local Host = require("jobq.worker.drivers.host")
local core = require("jobq.core")
local events = require("jobq.worker.events")

-- A step takes Redis longer the more claims a worker holds. Pausing this long for each makes them fewer and larger.
local PAUSE_PER_CLAIM = 150e-6

---@class jobq.ConcurrentDriver: jobq.Driver
---@field loop jobq.Loop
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

--- Jobs that have waited too long for a slot are handed back, as those behind a slow handler are in a serial worker.
function Concurrent:run()
  local loop, runner = self.loop, self.loop.runner
  local first = runner.queue[1]
  self.sent_at = core.now()
  if first and runner.running == loop.slots and self.sent_at - first.ready_at > loop.fetcher:budget() then
    loop.claims:hand_back()
    loop:slow_down()
    runner.queue, runner.unstarted = {}, 0
    return true
  end
  self.host:wake(runner.unstarted + (runner.batches:find(first) and #runner.batches.list or 0))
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
      events.announce(self.loop.worker, event)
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
  function wakeup.stop_reading()
    self.readers[wakeup], wakeup.stop_reading = nil, nil
    self.runtime.cancel(task)
  end
end

function Concurrent:wait(deadline)
  local loop, first = self.loop, self.loop.runner.queue[1]
  deadline =
    math.min(deadline, first and math.max(first.ready_at + loop.fetcher:budget(), core.now() + 0.001) or deadline)
  if deadline > 0 and self.signal:wait(deadline - core.now()) then
    self.signalled = false
  end
  local pause = loop.claim_count * PAUSE_PER_CLAIM - (core.now() - self.sent_at)
  if pause >= 0.001 and not (loop.fetcher.unread[1] or loop.fetcher.has_claimed) then
    self.runtime.sleep(pause)
  end
end

--- Lets the loop go on after its task was destroyed at any point, together with the tasks that it had started.
function Concurrent:recover()
  local loop = self.loop
  loop.claims:hand_back()
  self.readers, self.backlog = {}, #self.events
  for _, wakeup in ipairs(loop.wakeups) do
    wakeup.stop_reading = nil
    wakeup:close()
  end
  for _, source in ipairs(loop.sources) do
    source.due = 0
  end
end

function Concurrent:close()
  self.closed = true
  self.host:retire()
end

--- Makes a new host the one that slots go to. The caller has to run its `serve`.
---@return jobq.Host
function Concurrent:new_host()
  if self.host then
    self.host:retire()
  end
  self.host = Host.new(self)
  return self.host
end

---@param loop jobq.Loop
---@param runtime jobq.Runtime
---@return jobq.ConcurrentDriver
return function(loop, runtime)
  local self = { loop = loop, runtime = runtime, free = {}, events = {}, readers = {}, backlog = 0, sent_at = 0 }
  for slot = loop.slots, 1, -1 do
    table.insert(self.free, slot)
  end
  self.signal = runtime.semaphore()
  return setmetatable(self, Concurrent)
end
