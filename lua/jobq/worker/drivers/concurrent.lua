-- The driver for many jobs at once, on cqueues and in nginx. Each of those has a host, which runs the handlers.
local core = require("jobq.core")
local events = require("jobq.worker.events")

-- A sync takes Redis longer the more claims a worker holds. Pausing this long for each makes them fewer and larger.
local PAUSE_PER_CLAIM = 150e-6
local TICK, IDLE_TICK = 0.015, 0.1

---@class jobq.Host
---@field wake fun(self, count: integer) makes up to so many more slots look for a job
---@field wake_listeners fun(self) has `tell_listeners` called where that may wait
---@field abort fun(self, slot: integer, message: string) ends a slot's handler, and fails its job
---@field tick fun(self) is called every few milliseconds
---@field retire fun(self) makes it take no more jobs
---@field is_starved? boolean it cannot use its free slots for now

---@class jobq.ConcurrentDriver: jobq.Driver
---@field loop jobq.Loop
---@field context jobq.Context
---@field runner jobq.Runner
---@field fetcher jobq.Fetcher
---@field wakeups jobq.Wakeup[]
---@field runtime jobq.Runtime
---@field host jobq.Host
---@field free integer[] the numbers of the slots that have no task
---@field signal jobq.Semaphore wakes the loop
---@field signalled? boolean
---@field events jobq.Event[] those that no listener has heard yet, from position `heard` + 1 on
---@field heard integer
---@field alarm jobq.Semaphore wakes `watch`
---@field readers table<jobq.Wakeup, jobq.Semaphore>
---@field sent_at number
---@field is_dozing? boolean `watch` has found no job running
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
  if (runner.running == self.context.slots or self.host.is_starved) and self.sent_at > self:patience() then
    runner:hand_back()
    self.loop:slow_down()
    return true
  end
  local count = runner:count_startable()
  self.host:wake(count)
  if count > 0 and self.is_dozing then
    self.is_dozing = false
    self.alarm:post(1)
  end
  return false
end

--- Listeners may wait too, so they run in a task, one event after another.
function Concurrent:announce(found)
  table.move(found, 1, #found, self.heard + self.backlog + 1, self.events)
  self.backlog = self.backlog + #found
  if self.closed then
    self:tell_listeners()
  else
    self.host:wake_listeners()
  end
end

--- An event counts as heard once its listeners have returned, or `skip_event` has been called.
function Concurrent:tell_listeners()
  while self.backlog > 0 do
    events.announce(self.context.worker, self.events[self.heard + 1])
    self:skip_event()
  end
end

function Concurrent:skip_event()
  self.events[self.heard + 1] = nil
  self.backlog = self.backlog - 1
  self.heard = self.backlog > 0 and self.heard + 1 or 0
  if self.backlog % 1000 == 0 then
    self:notify()
  end
end

--- Ends the handlers that are past their timeout or the grace period. It runs beside the loop, until that is closed or
--- paused.
function Concurrent:watch()
  local claims, was_stopping = self.context.claims, false
  while not (self.closed or self.loop:is_paused()) do
    self.host:tick()
    for _, slot in ipairs(claims:interrupted()) do
      self.host:abort(slot, "interrupted by jobq")
    end
    if not was_stopping and claims:stopping() then
      was_stopping = true
      self:notify()
    end
    self.is_dozing = self.runner.running == 0
    self.alarm:wait(self.is_dozing and IDLE_TICK or TICK)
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
        wakeup:read(math.max(wakeup.overdue, core.now() + 1)) -- nginx logs each read that times out.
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

function Concurrent:close()
  self.closed = true
  self.host:retire()
  self.alarm:post(1)
end

---@param parts jobq.DriverParts
---@param runtime jobq.Runtime
---@param new_host fun(driver: jobq.ConcurrentDriver): jobq.Host
---@return jobq.ConcurrentDriver
return function(parts, runtime, new_host)
  local free = {}
  for slot = parts.context.slots, 1, -1 do
    table.insert(free, slot)
  end
  local self = setmetatable({
    loop = parts.loop,
    context = parts.context,
    runner = parts.runner,
    fetcher = parts.fetcher,
    wakeups = parts.wakeups,
    runtime = runtime,
    signal = runtime.semaphore(),
    free = free,
    alarm = runtime.semaphore(),
    events = {},
    heard = 0,
    readers = {},
    backlog = 0,
    sent_at = 0,
  }, Concurrent)
  self.host = new_host(self)
  return self
end
