-- A queue's settings. Every partition stores them, as "name=value" words with times in milliseconds.
local check = require("jobq.util.check")
local declared_config = require("jobq.queue.declared_config")
local foreign_options = require("jobq.queue.foreign_options")
local parse_settings = require("jobq.protocol.settings").parse
local repartition = require("jobq.queue.repartition")
local schema = require("jobq.storage.schema")

local settings = { methods = {} }
local methods = settings.methods

local COUNT = check.whole(1)
local PERIOD = check.seconds(0.001)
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

--- Raises if settings are not what q:configure takes.
---@param options table
---@return table given
---@return table changes as they are stored
function settings.check(options)
  local given = check.options(check.value(options, check.table, "the settings"), OPTIONS)
  return given, to_stored(given)
end

---@param stored table<string, string|number|false> false clears a setting
---@return string
function settings.to_text(stored)
  local words = {}
  for name, value in pairs(stored) do
    local text = type(value) == "number" and ("%.0f"):format(value) or value
    words[#words + 1] = name .. "=" .. (text or "")
  end
  return table.concat(words, " ")
end

--- Returns the settings as they are stored, and brings `partitions.list` up to date.
---@param partitions jobq.Partitions
---@param intent jobq.Intent
---@return table? stored
---@return string? message
---@return string? code
function settings.read(partitions, intent)
  local deadline = partitions.router:deadline()
  local ok, message, code = partitions:refresh(intent, deadline)
  if not ok then
    return nil, message, code
  end
  local first
  first, message, code = schema.read(partitions, deadline)
  if not first then
    return nil, message, code
  end
  return parse_settings(first.settings)
end

---@param partitions jobq.Partitions
---@param changes table as they are stored
---@return true? ok
---@return string? message
---@return string? code
function settings.change(partitions, changes)
  local replies, message, code =
    partitions:each({ script = "configure", words = { settings.to_text(changes) }, intent = "force" })
  if not replies then
    return nil, message, code
  end
  return true
end

---@param partitions jobq.Partitions
---@param count integer
---@param stored table all the settings
---@return true? ok
---@return string? message
---@return string? code
function settings.repartition(partitions, count, stored)
  local first, message, code = repartition.close(partitions)
  if not first then
    settings.change(partitions, { frozen = false })
    return nil, message, code
  end
  local features = first.features
  if stored.foreign_options then -- The script `configure` would add it, but these settings do not go through that.
    features = features .. " foreign_options"
  end
  return repartition.reopen(partitions, count, { settings = settings.to_text(stored), features = features })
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
  local partitions = self._partitions
  local given, changes = settings.check(options)
  local stored, message, code = settings.read(partitions, "force")
  if not stored then
    return nil, message, code
  end
  for name, value in pairs(changes) do
    stored[name] = value or nil
  end
  local count = #partitions.list
  if given.partitions ~= nil then
    count = math.floor(given.partitions or 1)
  end
  local problem = incompatibility(stored, count, partitions.router.config.layout)
  if problem then
    return nil, problem, "invalid"
  end
  local ok
  if count ~= #partitions.list then
    ok, message, code = settings.repartition(partitions, count, stored)
  else
    ok, message, code = settings.change(partitions, changes)
  end
  if not ok then
    return nil, message, code
  end
  changes.partitions = given.partitions and count > 1 and count
  declared_config.settings(partitions, changes)
  return true
end

---@param self jobq.Queue
function methods.pause(self)
  return settings.change(self._partitions, { paused = 1 })
end

---@param self jobq.Queue
function methods.resume(self)
  return settings.change(self._partitions, { paused = false, throttled = false, throttle = false })
end

return settings
