-- A queue's settings. Times are stored in milliseconds.
local check = require("jobq.util.check")
local foreign_options = require("jobq.queue.foreign_options")
local registered = require("jobq.storage.registered")
local schema = require("jobq.storage.schema")
local storage = require("jobq.storage.settings")

local settings = { methods = {} }
local methods = settings.methods

local COUNT, PERIOD = check.whole(1), check.seconds(0.001)
local RATE = check.rule("{n, per}: a whole number of jobs above 0, and " .. PERIOD[1], function(rate)
  local fields = 0
  for _ in pairs(type(rate) == "table" and rate or {}) do
    fields = fields + 1
  end
  return fields == 2 and COUNT[2](rate.n or rate[1]) and PERIOD[2](rate.per or rate[2])
end)
settings.RATE = RATE
local OPTIONS = {
  rate = check.or_false(RATE),
  concurrency = check.or_false(COUNT),
  max_waiting = check.or_false(COUNT),
  group_rate = check.or_false(RATE),
  group_concurrency = check.or_false(COUNT),
  group_max_waiting = check.or_false(COUNT),
  ordered = check.boolean,
  max_dead = check.or_false(check.whole(0)),
  dead_ttl = check.or_false(PERIOD),
  foreign = check.or_false(check.one_of("details", "bare", "none")),
  foreign_options = check.or_false(check.table),
  partitions = check.or_false(check.whole(1, schema.MAX_PARTITIONS)),
}
local DIVIDED = { "rate", "concurrency", "max_waiting" }

---@param rate table|false|nil as q:configure takes it
---@return any n
---@return any milliseconds
function settings.split_rate(rate)
  return rate and (rate.n or rate[1]), rate and (rate.per or rate[2]) * 1000
end

---@param n? number
---@param milliseconds? number
---@return any rate
function settings.join_rate(n, milliseconds)
  return n and { n = n, per = milliseconds / 1000 }
end

---@param given table checked options
---@return table<string, string|number|false> as they are stored
local function to_stored(given)
  local stored = {}
  for name, value in pairs(given) do
    stored[name] = value
  end
  stored.partitions = nil
  stored.foreign_options = given.foreign_options and foreign_options.write(given.foreign_options)
  stored.dead_ttl = given.dead_ttl and given.dead_ttl * 1000
  stored.rate, stored.per = settings.split_rate(given.rate)
  stored.group_rate, stored.group_per = settings.split_rate(given.group_rate)
  stored.ordered = given.ordered and 1
  return stored
end

--- The settings in the form that q:configure takes, and `paused`.
---@param queue jobq.Queue
---@return table? settings
---@return string? message
---@return string? code
function settings.read(queue)
  local stored, message, code = storage.read(queue._partitions, "read")
  if not stored then
    return nil, message, code
  end
  stored.rate, stored.per = settings.join_rate(stored.rate, stored.per), nil
  stored.group_rate, stored.group_per = settings.join_rate(stored.group_rate, stored.group_per), nil
  stored.ordered = stored.ordered and true
  stored.dead_ttl = stored.dead_ttl and stored.dead_ttl / 1000
  stored.foreign_options = stored.foreign_options and foreign_options.read(stored.foreign_options)
  stored.paused, stored.partitions = stored.paused ~= nil, #queue._partitions.list
  return stored
end

---@param stored table
---@param count integer
---@param layout string
---@return string? problem
local function incompatibility(stored, count, layout)
  if count > 1 and (layout == "plain" or stored.foreign and stored.foreign ~= "none") then
    return "foreign jobs and the plain layout need a queue of one partition"
  end
  for _, name in ipairs(DIVIDED) do
    if stored[name] and stored[name] < count then
      return ("%s is divided among the partitions, so it must be at least %d"):format(name, count)
    end
  end
end

---@param self jobq.Queue
---@param options table
function methods.configure(self, options)
  local partitions, given = self._partitions, check.options(check.value(options, check.table, "the settings"), OPTIONS)
  local changes = to_stored(given)
  local stored, message, code = storage.read(partitions, "force")
  if not stored then
    return nil, message, code
  end
  for name, value in pairs(changes) do
    stored[name] = value or nil
  end
  local count = given.partitions == nil and #partitions.list or math.floor(given.partitions or 1)
  local problem = incompatibility(stored, count, partitions.router.config.layout)
  if problem then
    return nil, problem, "invalid"
  end
  local ok
  if count ~= #partitions.list then
    ok, message, code = storage.repartition(partitions, count, stored)
  else
    ok, message, code = storage.change(partitions, changes)
  end
  if not ok then
    return nil, message, code
  end
  changes.partitions = given.partitions and count > 1 and count
  registered.settings(partitions, changes)
  return true
end

---@param self jobq.Queue
function methods.pause(self)
  return storage.change(self._partitions, { paused = 1 })
end

---@param self jobq.Queue
function methods.resume(self)
  return storage.change(self._partitions, { paused = false })
end

return settings
