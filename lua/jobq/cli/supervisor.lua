-- Keeps a number of worker processes alive. It never loads the app or talks to Redis, so neither can stall it.
-- Its only input is signals: NOTIFY from a worker that is ready, USR1 from one that is stuck, CHLD, and the
-- operator's TERM, INT and HUP.
local core = require("jobq.core")
local process = require("jobq.process")
local exit = require("jobq.cli.exit")

local FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30
local STEADY_AFTER = 30 -- seconds of life, after which a crash starts the backoff afresh
local SIGTERM = 15
local EXIT_MARGIN = 5 -- beyond the time that a worker says it needs to stop

---@class jobq.Child
---@field pid integer
---@field slot jobq.Slot
---@field generation integer
---@field started number
---@field time_to_stop? number seconds, known once it is ready
---@field kill_at? number set once it has been told to stop
---@field killed? boolean

---@class jobq.Slot
---@field child? jobq.Child
---@field due number when to fill it, while it is empty
---@field backoff number

---@class jobq.Supervisor
---@field argv string[]
---@field sink fun(level: string, message: string)
---@field slots jobq.Slot[]
---@field children table<integer, jobq.Child>
---@field generation integer counts the reloads
---@field app_loads? boolean a worker has been ready, so the app loads
---@field reloading? boolean
---@field successor? jobq.Child the one that takes over a slot once it is ready
---@field leaving? jobq.Child the one that it took over from
---@field status? integer to exit with, once stopping
local Supervisor = {}
Supervisor.__index = Supervisor

---@param argv string[] starts a worker
---@param count integer
---@param sink fun(level: string, message: string)
---@return jobq.Supervisor
function Supervisor.new(argv, count, sink)
  local slots = {}
  for i = 1, count do
    slots[i] = { due = 0, backoff = FIRST_BACKOFF }
  end
  return setmetatable({ argv = argv, sink = sink, slots = slots, children = {}, generation = 0 }, Supervisor)
end

---@param level string
---@param format string
---@param ... any
function Supervisor:log(level, format, ...)
  self.sink(level, format:format(...))
end

--- A session of its own keeps a terminal's Ctrl-C from the programs that a handler runs, and lets them be killed
--- with their worker.
---@param slot jobq.Slot
---@return jobq.Child?
function Supervisor:spawn(slot)
  local pid, problem = process.spawn(self.argv, nil, "KILL", "new_session")
  if not pid then
    return self:log("error", "cannot start a worker: %s", problem)
  end
  self.children[pid] = { pid = pid, slot = slot, generation = self.generation, started = core.now() }
  return self.children[pid]
end

---@param child jobq.Child
local function terminate(child)
  child.kill_at = child.kill_at or core.now() + (child.time_to_stop or 0) + EXIT_MARGIN
  process.kill(child.pid, "TERM")
end

---@param child jobq.Child
---@param why string
function Supervisor:kill(child, why)
  if not child.killed then
    child.killed = true
    process.kill(child.pid, "KILL")
    self:log("warn", "killed worker %d: %s", child.pid, why)
  end
end

---@param status integer
function Supervisor:stop(status)
  self.status = status
  for _, child in pairs(self.children) do
    terminate(child)
  end
end

---@param child jobq.Child
---@param time_to_stop number
function Supervisor:ready(child, time_to_stop)
  self.app_loads, child.time_to_stop, child.kill_at = true, time_to_stop, child.kill_at and child.kill_at + time_to_stop
  self:log("info", "worker %d is ready", child.pid)
  if child == self.successor and not self.status then
    self.successor, self.leaving, child.slot.child = nil, child.slot.child, child
    if self.leaving then
      terminate(self.leaving)
    end
  end
end

---@param slot jobq.Slot
---@return number seconds
local function back_off(slot)
  local pause = slot.backoff
  slot.due, slot.backoff = core.now() + pause, math.min(pause * 2, LONGEST_BACKOFF)
  return pause
end

---@param child jobq.Child
---@param how string
---@param number integer
function Supervisor:ended(child, how, number)
  local slot, pid, clean = child.slot, child.pid, how == "exit" and number == 0
  local fate = (how == "exit" and "exited with status %d" or "was ended by signal %d"):format(number)
  self.children[pid] = nil
  process.kill_group(pid)
  if self.status or child == self.leaving then
    self.leaving = nil
    clean = clean or how == "signal" and number == SIGTERM -- it had not begun to work
    self:log(clean and "info" or "warn", "worker %d %s", pid, clean and "has stopped" or fate)
  elseif child == self.successor then
    self.successor, self.reloading = nil, self.reloading and child.generation < self.generation
    self:log("error", "the reload failed, and the running workers stay: worker %d %s before it was ready", pid, fate)
  elseif not self.app_loads then
    self:log("error", "giving up: the first worker %s before it was ready", fate)
    self:stop(exit.FAILURE)
  else
    if child.killed or clean and child.time_to_stop or core.now() - child.started > STEADY_AFTER then
      slot.backoff = FIRST_BACKOFF
    end
    slot.child = nil
    self:log(clean and "info" or "warn", "worker %d %s; replacing it in %g s", pid, fate, back_off(slot))
  end
end

--- A new worker is ready before the old one is told to stop, so an app that no longer loads takes none away.
function Supervisor:advance_reload()
  if not (self.reloading and self.app_loads) or self.leaving or self.successor then
    return
  end
  for _, slot in ipairs(self.slots) do
    if slot.child and slot.child.generation < self.generation then
      self.successor = self:spawn(slot)
      self.reloading = self.successor ~= nil
      return
    end
  end
  self.reloading = false
  self:log("info", "reloaded")
end

--- Until the app has loaded once only one worker starts, so that a broken app says so once.
---@return number due when there is next something to do
function Supervisor:fill()
  local due = math.huge
  for i, slot in ipairs(self.slots) do
    if not slot.child and (i == 1 or self.app_loads) and not (self.successor and self.successor.slot == slot) then
      if core.now() >= slot.due then
        slot.child = self:spawn(slot)
        slot.due = core.now() + (slot.child and 0 or back_off(slot))
      end
      due = slot.child and due or math.min(due, slot.due)
    end
  end
  return due
end

---@return number due
function Supervisor:run_due()
  local due = math.huge
  if not self.status then
    self:advance_reload()
    due = self:fill()
  end
  for _, child in pairs(self.children) do
    if child.kill_at and core.now() >= child.kill_at then
      self:kill(child, "it did not stop within its grace period")
    elseif child.kill_at then
      due = math.min(due, child.kill_at)
    end
  end
  return due
end

---@param signal string
---@param sender integer
---@param number integer
function Supervisor:on_signal(signal, sender, number)
  local child = self.children[sender]
  if signal == "NOTIFY" and child then
    self:ready(child, number)
  elseif signal == "USR1" and child then
    self:kill(child, "its handler is stuck, and cannot be interrupted")
  elseif signal == "INT" and self.status then
    self.status = exit.FAILURE
    for _, each in pairs(self.children) do
      self:kill(each, "interrupted while draining")
    end
  elseif (signal == "TERM" or signal == "INT") and not self.status then
    self:log("info", "stopping: the workers finish their current jobs")
    self:stop(exit.OK)
  elseif signal == "HUP" and not self.status then
    self.generation, self.reloading = self.generation + 1, true
    self:log("info", "reloading: the workers are replaced one by one")
  end
end

--- Waits for a signal, then takes all that are pending.
---@param seconds number
function Supervisor:take_signals(seconds)
  local signal, sender, number = process.await_signal(seconds)
  while signal do
    self:on_signal(signal, sender, number)
    signal, sender, number = process.await_signal(0)
  end
end

---@return integer status
function Supervisor:run()
  self:take_signals(0)
  self:log("info", "starting %d worker process%s", #self.slots, self.slots[2] and "es" or "")
  while not self.status or next(self.children) do
    self:take_signals(self:run_due() - core.now())
    for pid, how, number in process.reap_any do
      self:take_signals(0) -- it may have been ready just before it ended
      if self.children[pid] then -- as process 1 of a container, this also reaps orphans
        self:ended(self.children[pid], how, number)
      end
    end
  end
  self:log("info", "stopped")
  return self.status
end

return Supervisor
