-- Registers a worker's own schedules, and restores what its client has declared if Redis loses a queue. To restore
-- nothing that an operator has removed, it looks about once a second at what Redis still has.
local Partitions = require("jobq.storage.partitions")
local core = require("jobq.core")
local declared_config = require("jobq.queue.declared_config")
local round_trip = require("jobq.net.round_trip")
local settings = require("jobq.queue.settings")

local INTERVAL = 1
local MAX_CHECKED = 50 -- It looks at this many queues at a time.
local DECLARED_FOR = 3000 -- Where it has no lease, its schedules count for so many milliseconds for each turn.
local LOST = "Redis has lost queue %s, with its jobs, schedules and settings: does it have persistence?"

---@class jobq.ConfigRestorer
---@field worker jobq.Worker
---@field done table<table, boolean> those of the worker's own schedules that Redis has taken
---@field born table<string, string> by key, when each partition was first seen
---@field observed table<jobq.Source, true>
---@field reported table<string, number> by queue, when its loss was logged
---@field problems table<string, string> the last that was logged of each task
---@field unchecked string[] the queues that this pass has yet to look at
---@field turns_in_pass integer
---@field due number
local ConfigRestorer = {}
ConfigRestorer.__index = ConfigRestorer

---@param worker jobq.Worker
---@return jobq.ConfigRestorer
function ConfigRestorer.new(worker)
  return setmetatable({
    worker = worker,
    done = {},
    born = {},
    observed = setmetatable({}, { __mode = "k" }),
    reported = {},
    problems = {},
    unchecked = {},
    turns_in_pass = 1,
    due = 0,
  }, ConfigRestorer)
end

--- Called after each sync. The partitions of a queue are mostly lost together, and that is logged once.
---@param source jobq.Source
function ConfigRestorer:observe(source)
  local key = source.partition.keys.meta
  local name = source.queue.name
  local before = self.born[key]
  -- A change of the number of partitions makes all but the first anew, and a new source with them.
  local is_comparable = self.observed[source] or source.partition.index == 0
  self.born[key] = source.born
  self.observed[source] = true
  if not (is_comparable and before and before ~= source.born) then
    return
  end
  if core.now() > (self.reported[name] or -math.huge) + INTERVAL then
    self.worker._log("error", LOST, name)
    self.reported[name] = core.now()
    self.due = 0
  end
end

--- Logs a task's failure, unless that was the last thing said of it.
---@param task string
---@param ok any
---@param message? string
---@return any ok
function ConfigRestorer:attempt(task, ok, message)
  if ok then
    self.problems[task] = nil
  elseif self.problems[task] ~= message then
    self.problems[task] = message
    self.worker._log("error", "cannot %s, and will keep trying: %s", task, message)
  end
  return ok
end

function ConfigRestorer:register_own()
  for _, own in ipairs(self.worker._schedules) do
    if not self.done[own] then
      local ok, message, code = own.register()
      self.done[own] = self:attempt(("register schedule %s of queue %s"):format(own.key, own.queue), ok, message)
      if code == "unavailable" or code == "unknown" then
        return
      end
    end
  end
end

---@param partitions jobq.Partitions
---@param known jobq.DeclaredConfig
---@param count integer
---@return any ok
---@return string? message
function ConfigRestorer:restore_partitions(partitions, known, count)
  local ok, message, code = settings.read(partitions, "force") ---@type any, string?, string?
  if ok then
    ok, message, code = settings.repartition(partitions, count, ok)
  end
  if code ~= "conflict" then
    return ok, message
  end
  local warning = "queue %s has jobs again, so it stays at one partition instead of %d"
  self.worker._log("error", warning, partitions.name, count)
  known.settings.partitions = nil
  return true
end

--- Stores what the queue lacks. What somebody has stored since the loss stays.
---@param name string
---@param known jobq.DeclaredConfig
---@param stored table from declared_config.stored_from
---@return true? ok
---@return string? message
function ConfigRestorer:restore(name, known, stored)
  local partitions = Partitions.new(self.worker._router, name)
  local missing = {}
  for setting, entry in pairs(known.settings) do
    if stored.settings[setting] == nil then
      missing[setting] = entry.value
    end
  end
  local count = missing.partitions
  missing.partitions = nil
  local ok, message = settings.change(partitions, missing) ---@type any, string?
  if ok and count then
    ok, message = self:restore_partitions(partitions, known, count)
  end
  if not ok then
    return nil, message
  end
  local lacking = {} -- Registering a schedule changes `known.schedules`.
  for key, entry in pairs(known.schedules) do
    if not stored.schedules[key] then
      table.insert(lacking, entry)
    end
  end
  for _, entry in ipairs(lacking) do
    ok, message = entry.register()
    if not ok then
      return nil, message
    end
  end
  return true
end

--- Returns a function that brings the entries which exist now in line with a later reading.
---@param known jobq.DeclaredConfig
---@return fun(stored: table)
local function follower(known)
  local before = {}
  for _, entries in ipairs({ known.schedules, known.settings }) do
    for _, entry in pairs(entries) do
      before[entry] = true
    end
  end
  return function(stored)
    for key, entry in pairs(known.schedules) do
      if before[entry] and not stored.schedules[key] then
        known.schedules[key] = nil
      end
    end
    for name, entry in pairs(known.settings) do
      if before[entry] and stored.settings[name] then
        known.settings[name] = { value = stored.settings[name] }
      elseif before[entry] then
        known.settings[name] = nil
      end
    end
  end
end

---@param name string
---@param known jobq.DeclaredConfig
---@param stored table
---@param follow fun(stored: table)
function ConfigRestorer:compare(name, known, stored, follow)
  known.lost = known.lost or not stored.born or known.born and known.born ~= stored.born
  known.born = stored.born
  if not known.lost then
    return follow(stored)
  elseif self:attempt("restore queue " .. name, self:restore(name, known, stored)) then
    known.lost = nil
    self.worker._log("error", "queue %s had lost its schedules and settings, which are registered again", name)
  end
end

--- Returns what the worker declares of a queue's schedules, as the entry `registered` takes it.
---@param name string
---@param identity jobq.Identity
---@return (string|integer)[]?
function ConfigRestorer:declaration(name, identity)
  local words = { identity.worker, DECLARED_FOR * self.turns_in_pass }
  for _, queue in ipairs(self.worker._queues) do
    words[2] = queue.partitions.name == name and 0 or words[2]
  end
  for _, own in ipairs(self.worker._schedules) do
    words[#words + 1] = own.queue == name and own.key or nil
  end
  return words[3] and words
end

---@param identity jobq.Identity
function ConfigRestorer:check(identity)
  local router = self.worker._router
  local all = declared_config.all(router)
  if not self.unchecked[1] then
    for name, known in pairs(all) do
      if next(known.schedules) or next(known.settings) then
        table.insert(self.unchecked, name)
      end
    end
    self.turns_in_pass = math.ceil(#self.unchecked / MAX_CHECKED)
  end
  local names, records, requests, followers = {}, {}, {}, {}
  for i = 1, math.min(#self.unchecked, MAX_CHECKED) do
    names[i] = table.remove(self.unchecked)
    records[i] = all[names[i]] or { schedules = {}, settings = {} } -- The queue may have been destroyed since.
    requests[i] = Partitions.new(router, names[i]).list[1]:request("registered", self:declaration(names[i], identity))
    followers[i] = follower(records[i])
  end
  round_trip(router, requests):receive()
  for i, request in ipairs(requests) do
    if request.replies and records[i] == all[names[i]] then
      self:compare(names[i], records[i], declared_config.stored_from(request.replies[1]), followers[i])
    end
  end
end

---@param sources jobq.Source[]
---@return boolean
local function is_any_reached(sources)
  for _, source in ipairs(sources) do
    if source.born and not source.failing_since then
      return true
    end
  end
  return false
end

--- Does what is due, unless Redis is out of reach. A node that is slow to fail takes only a share of the worker's time.
---@param sources jobq.Source[]
function ConfigRestorer:tend(sources)
  local began = core.now()
  if began < self.due then
    return
  end
  if is_any_reached(sources) then
    self:register_own()
    self:check(sources[1].identity)
    self.due = began + math.max(INTERVAL * 0.9, 4 * (core.now() - began))
  end
end

return ConfigRestorer
