-- What docs/groups.md adds to the model. It does not say whose turn is next: `start` takes the job that a worker has
-- chosen, and raises unless the order, the limits and fairness allow it.
local Model = require("spec.queue.model")

local NONE = "" -- the group of the jobs that have none

local Grouped = setmetatable({}, Model)
Grouped.__index = Grouped

--- `names` are the groups to enqueue in, and `settings` those of q:configure.
function Grouped.new(names, settings)
  local self = Model.new()
  self.names, self.settings, self.groups = names, settings, {}
  return setmetatable(self, Grouped)
end

--- `passed` counts the jobs of each other group that have started while this one could have.
function Grouped:group(name)
  self.groups[name] = self.groups[name] or { own = {}, passed = {} }
  return self.groups[name]
end

local function name_of(job)
  return job.options.group or NONE
end

--- An id mostly stays in one group, and now and then meets its live copy in another.
function Grouped:group_for(id, random)
  return self.names[random:pick(10) == 1 and random:pick(#self.names + 1) or id:match("%d+") % (#self.names + 1) + 1]
end

function Grouped:limit(name, setting)
  return name ~= NONE and (self:group(name).own[setting] or self.settings["group_" .. setting]) or math.huge
end

function Grouped:group_stats(name)
  local stats = { waiting = 0, delayed = 0, blocked = 0, running = 0, paused = self:group(name).paused or false }
  for _, copies in ipairs({ self.live, self.followup }) do
    for _, job in pairs(copies) do
      local state = Model.state_of(job)
      stats[state] = stats[state] + (name_of(job) == name and 1 or 0)
    end
  end
  return stats
end

function Grouped:is_full(name)
  local stats = name and self:group_stats(name)
  return Model.is_full(self) or stats and stats.waiting + stats.delayed >= self:limit(name, "max_waiting")
end

function Grouped:is_ordered(name)
  return name ~= NONE and self.settings.ordered
end

--- A grouped follow-up has the place of its enqueue, and the head of an ordered group keeps its own.
function Grouped:line_up(job)
  local name, place = name_of(job), job.place
  local is_followup = self.followup[job.id] == job
  Model.line_up(self, job)
  self:group(name)
  if job.is_head then
    job.place = place
  elseif is_followup and name ~= NONE and not job.delayed then
    job.place = job.enqueued
  end
  job.priority = self:is_ordered(name) and 0 or job.priority
end

--- The job that a group would start next, or nil if it may start none. With `among`, the next of that set.
function Grouped:next_in(name, among)
  local group, own = self:group(name), {}
  local running = self:group_stats(name).running
  if group.paused or group.throttled or running >= (self:is_ordered(name) and 1 or self:limit(name, "concurrency")) then
    return nil
  end
  for _, job in pairs(self.live) do
    if name_of(job) == name and job.is_head and job.delayed then
      return nil
    end
    own[job] = name_of(job) == name and (not among or among[job])
  end
  return self:next_job(own)
end

--- Tells whether any job may start. A group that may start none is not being passed over.
function Grouped:observe()
  local any = false
  for name, group in pairs(self.groups) do
    local is_open = self:next_in(name) ~= nil
    any, group.passed = any or is_open, is_open and group.passed or {}
  end
  return any
end

function Grouped:start(id, among)
  local job = assert(self.live[id], id .. " is not live")
  local expected = assert(self:next_in(name_of(job), among), id .. " started, though its group may start nothing")
  assert(expected == job, ("%s started ahead of %s"):format(id, expected.id))
  job.running = true
  return job
end

--- While a group may start a job, no other gets more than one turn.
function Grouped:take_turn(job)
  local name = name_of(job)
  for other, group in pairs(self.groups) do
    group.passed[name] = (group.passed[name] or 0) + 1
    local is_fair = other == name or not self:next_in(other) or group.passed[name] <= (self:group(name).own.weight or 1)
    assert(is_fair, ("group '%s' had a second turn before '%s' had one"):format(name, other))
  end
  self:group(name).passed = {}
  self:observe()
end

--- Two more endings put a job back at the front: "throttle" for a long time, and "yield" for none.
function Grouped:settle(job, how)
  local name, followup = name_of(job), self.followup[job.id]
  if (how == "throttle" or how == "yield") and not job.cancelled then
    job.has_run = true
    job.running, self:group(name).throttled = false, how == "throttle" or self:group(name).throttled
    job.place = name == NONE and -self:stamp() or job.place
    job.priority = self:is_ordered(name) and 0 or job.options.priority or 0
    return
  end
  job.is_head = self:is_ordered(name)
  local goes_on = not job.cancelled and how ~= "done"
  if followup and goes_on and followup.v == job.v then
    followup.is_head, followup.place = job.is_head, job.place
    followup.enqueued = self:stamp()
  end
  Model.settle(self, job, how)
  if self.dead[job.id] then
    self.dead[job.id].is_head = nil
  end
end

function Grouped:purge_group(name)
  return self:cancel_where(function(job)
    return name_of(job) == name and not job.running
  end)
end

--- The groups that q:groups lists, by name.
function Grouped:listed()
  local listed = {}
  for name, group in pairs(self.groups) do
    local stats = self:group_stats(name)
    if name ~= NONE and (stats.waiting + stats.delayed + stats.running > 0 or group.paused or next(group.own)) then
      listed[name] = stats
    end
  end
  return listed
end

function Grouped:stats()
  local stats = Model.stats(self)
  for _ in pairs(self:listed()) do
    stats.groups = stats.groups + 1
  end
  return stats
end

return Grouped
