-- Keeps each of a number of slots filled with a worker, and replaces all workers at a reload.
--
-- A reload starts one new worker beside the old ones, so an app that no longer loads, or has lost its way to Redis,
-- takes none away. Once that one is
-- ready, all the old ones are told to stop at the same time, so none takes a job that another has handed back.
-- Each slot is filled again as its old worker ends.
local Children = require("jobq.cli.supervisor.processes")
local core = require("jobq.core")
local evictor = require("jobq.cli.supervisor.evictor")

local FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30
local STEADY_AFTER = 30 -- seconds of life, after which a crash starts the backoff afresh
local SIGTERM = 15

---@class jobq.Slot
---@field child? jobq.ChildProcess
---@field due number when to fill it, while it is empty
---@field backoff number

---@class jobq.WorkerPool
---@field children jobq.Children
---@field log jobq.SupervisorLog
---@field load_timeout number
---@field on_reload_end fun(problem?: string)
---@field slots jobq.Slot[]
---@field generation integer counts the reloads
---@field app_loads? boolean a worker has been ready
---@field reloading? "loading"|"replacing"
---@field stopping? boolean
---@field gave_up? boolean
local Pool = {}
Pool.__index = Pool

---@param children jobq.Children
---@param options {processes: integer, load_timeout: number}
---@param on_reload_end fun(problem?: string)
---@return jobq.WorkerPool
function Pool.new(children, options, on_reload_end)
  local self = setmetatable({ children = children, log = children.log, slots = {}, generation = 0 }, Pool)
  self.load_timeout = options.load_timeout
  self.on_reload_end = on_reload_end
  for i = 1, options.processes do
    self.slots[i] = { due = 0, backoff = FIRST_BACKOFF }
  end
  return self
end

---@param slot jobq.Slot
---@return number seconds
local function back_off(slot)
  local pause = slot.backoff
  slot.due = core.now() + pause
  slot.backoff = math.min(pause * 2, LONGEST_BACKOFF)
  return pause
end

---@param slot jobq.Slot
function Pool.reset_backoff(slot)
  slot.due = math.min(slot.due, core.now() + FIRST_BACKOFF)
  slot.backoff = FIRST_BACKOFF
end

---@param slot? jobq.Slot none for the first worker of a reload
---@return jobq.ChildProcess?
function Pool:spawn(slot)
  local if_late = ("the app did not load within %g s (--load-timeout)"):format(self.load_timeout)
  local child = self.children:spawn("worker", self.load_timeout, if_late)
  if child then
    child.slot = slot
    child.generation = self.generation
  else
    self:end_reload("no process could be started")
  end
  return child
end

---@param chosen fun(child: jobq.ChildProcess): boolean
function Pool:terminate(chosen)
  for _, child in ipairs(self.children:workers()) do
    if not child.terminated and chosen(child) then
      Children.terminate(child)
    end
  end
end

---@param problem? string
function Pool:end_reload(problem)
  if not self.reloading then
    return
  elseif problem then
    local old_ones_stay = self.reloading == "loading" and self.app_loads and not self.stopping
    self.log("error", "the reload failed%s: %s", old_ones_stay and ", and the running workers stay" or "", problem)
    self:terminate(function(child)
      return not child.slot
    end)
  else
    self.log("info", "reloaded")
  end
  self.reloading = nil
  self.on_reload_end(problem)
end

--- Whatever is still loading has read the app too early, and may never finish.
function Pool:reload()
  if self.reloading == "loading" then
    self:end_reload("a later reload replaced it")
  end
  self:terminate(function(child)
    return not child.time_to_stop
  end)
  self.generation = self.generation + 1
  self.reloading = "loading"
  self.log("info", "reloading: the workers are replaced once a new one has loaded")
  for _, slot in ipairs(self.slots) do
    Pool.reset_backoff(slot)
  end
  if self.app_loads then
    self:spawn()
  end
end

function Pool:stop()
  self.stopping = true
  self:end_reload("the supervisor is stopping")
  self:terminate(function()
    return true
  end)
end

--- Gives the first worker of a reload an empty slot, or else that of a worker which is stopping.
---@param child jobq.ChildProcess
function Pool:assign_slot(child)
  local chosen
  for _, slot in ipairs(self.slots) do
    if not slot.child or not chosen and slot.child.terminated then
      chosen = slot
    end
  end
  if not chosen then
    return Children.terminate(child)
  elseif chosen.child then
    chosen.child.slot = nil
  end
  chosen.child = child
  child.slot = chosen
end

---@return boolean
function Pool:do_old_ones_reach()
  for _, child in ipairs(self.children:workers()) do
    if child.generation < self.generation and child.reaches and not child.terminated then
      return true
    end
  end
  return false
end

---@param child jobq.ChildProcess
---@param time_to_stop number
---@param outage? string why it cannot reach Redis
function Pool:on_ready(child, time_to_stop, outage)
  child.time_to_stop = time_to_stop
  child.reaches = not outage
  if child.terminated then
    return Children.terminate(child)
  elseif outage and self.reloading == "loading" and self:do_old_ones_reach() then
    return self:end_reload("the new release cannot reach Redis, though the running one can: " .. outage)
  end
  self.app_loads = true
  self.log("info", "worker %d is ready", child.pid)
  if self.reloading == "loading" then
    self.reloading = "replacing"
    self:terminate(function(other)
      return other.generation < self.generation
    end)
  end
  if not child.slot then
    self:assign_slot(child)
  end
end

---@param child jobq.ChildProcess
---@param how "exit"|"signal"
---@param number integer
function Pool:on_end(child, how, number)
  local slot = child.slot
  local clean = how == "exit" and number == 0
  local fate = ("worker %d %s %d"):format(
    child.pid,
    how == "exit" and "exited with status" or "was ended by signal",
    number
  )
  if child.lease then
    evictor.start(self.children, child)
  end
  if slot then
    slot.child = nil
  end
  if child.terminated then
    clean = clean or how == "signal" and number == SIGTERM -- It had not begun to work.
    return self.log(clean and "info" or "warn", "%s", clean and ("worker %d has stopped"):format(child.pid) or fate)
  elseif not child.time_to_stop then
    local cause = child.killed or child.problem
    self:end_reload(fate .. " before it was ready" .. (cause and ": " .. cause or ""))
  end
  if not self.app_loads then
    self.log("error", "giving up: the first %s before it was ready", fate)
    self.gave_up = true
    self:stop()
  elseif slot then
    if child.time_to_stop and (child.killed or clean or core.now() - child.started > STEADY_AFTER) then
      Pool.reset_backoff(slot)
    end
    self.log(clean and "info" or "warn", "%s; replacing it in %g s", fate, back_off(slot))
  end
end

--- Until the app has loaded once only one worker starts, so that a broken app says so once.
---@return number due when there is next a slot to fill
function Pool:fill()
  local due = math.huge
  for i, slot in ipairs(self.slots) do
    if not slot.child and (i == 1 or self.app_loads) and not self.stopping then
      if core.now() >= slot.due then
        slot.child = self:spawn(slot)
        if not slot.child then
          back_off(slot)
        end
      end
      due = slot.child and due or math.min(due, slot.due)
    end
  end
  return due
end

--- Ends a reload once every slot has a new worker that is ready, and the old ones have gone.
function Pool:check_reload()
  if self.reloading ~= "replacing" then
    return
  end
  local ready = 0
  for _, child in ipairs(self.children:workers()) do
    if child.generation < self.generation then
      return
    end
    ready = ready + (child.slot and child.time_to_stop and 1 or 0)
  end
  if ready == #self.slots then
    self:end_reload()
  end
end

---@return jobq.PoolHealth
function Pool:health()
  local health = { processes = #self.slots, ready = 0, frozen = 0, stopping = self.stopping }
  for _, child in ipairs(self.children:workers()) do
    health.ready = health.ready + (child.slot and child.time_to_stop and 1 or 0)
    health.frozen = health.frozen + (child.frozen and 1 or 0)
  end
  return health
end

return Pool
