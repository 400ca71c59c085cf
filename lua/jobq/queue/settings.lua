-- A queue's settings. They are stored on every partition, as "name=value" words with times in milliseconds.
local Partitions = require("jobq.storage.partitions")
local check = require("jobq.util.check")
local parse_settings = require("jobq.storage.parse_settings")

local settings = { methods = {} }
local methods = settings.methods

local COUNT, PERIOD = check.whole(1), check.seconds(0.001)
local RATE = {
  "{n, per}: a whole number of jobs above 0, and " .. PERIOD[1],
  function(rate)
    local fields = 0
    for _ in pairs(type(rate) == "table" and rate or {}) do
      fields = fields + 1
    end
    return fields == 2 and COUNT[2](rate.n or rate[1]) and PERIOD[2](rate.per or rate[2])
  end,
}
local OPTIONS = {
  rate = check.or_false(RATE),
  concurrency = check.or_false(COUNT),
  max_waiting = check.or_false(COUNT),
  max_dead = check.or_false(check.whole(0)),
  dead_ttl = check.or_false(PERIOD),
  foreign = check.or_false(check.one_of("details", "bare", "none")),
  partitions = check.or_false(check.whole(1, Partitions.MAX)),
}
local DIVIDED = { "rate", "concurrency", "max_waiting" }

---@param given table checked options
---@return table<string, string|number|false> as they are stored
local function to_stored(given)
  local stored = {}
  for name, value in pairs(given) do
    stored[name] = value
  end
  stored.partitions = nil
  stored.dead_ttl = given.dead_ttl and given.dead_ttl * 1000
  stored.per = given.rate and (given.rate.per or given.rate[2]) * 1000
  stored.rate = given.rate and (given.rate.n or given.rate[1])
  return stored
end

---@param stored table<string, string|number|false>
---@return string
local function to_text(stored)
  local words = {}
  for name, value in pairs(stored) do
    words[#words + 1] = name .. "=" .. (type(value) == "number" and ("%.0f"):format(value) or value or "")
  end
  return table.concat(words, " ")
end

--- The stored settings and the number of partitions.
---@param partitions jobq.Partitions
---@param intent jobq.Intent
---@return table? stored
---@return string? message
---@return string? code
local function read_stored(partitions, intent)
  local deadline = partitions.router:deadline()
  local reply, message, code = partitions:reconcile(partitions.list[1], intent, deadline)
  if reply then
    reply, message, code = partitions.router:call(partitions.list[1]:request("shape", { "read" }), deadline)
  end
  if not reply then
    return nil, message, code
  end
  return parse_settings(reply[2])
end

--- The settings in the form that q:configure takes, and `paused`.
---@param queue jobq.Queue
---@return table? settings
---@return string? message
---@return string? code
function settings.read(queue)
  local stored, message, code = read_stored(queue._partitions, "read")
  if not stored then
    return nil, message, code
  end
  stored.rate, stored.per = stored.rate and { n = stored.rate, per = stored.per / 1000 }, nil
  stored.dead_ttl = stored.dead_ttl and stored.dead_ttl / 1000
  stored.paused, stored.partitions = stored.paused ~= nil, #queue._partitions.list
  return stored
end

---@param partitions jobq.Partitions
---@param stored table
---@return true?
---@return string? message
---@return string? code
local function change(partitions, stored)
  local replies, message, code = partitions:each("configure", { to_text(stored) }, "force")
  if not replies then
    return nil, message, code
  end
  return true
end

--- Makes each partition refuse enqueues from the moment that it is found empty.
---@param partitions jobq.Partitions
---@return true?
---@return string? message
---@return string? code
local function close_all(partitions)
  local router = partitions.router
  local deadline, freeze = router:deadline(), { "freeze", math.ceil(router.config.timeout * 3000) }
  for i, partition in ipairs(partitions.list) do
    local empty, message, code = router:call(partition:request("shape", i == 1 and freeze or { "seal" }), deadline)
    if empty ~= 1 then
      local not_empty = ("queue '%s' must be empty, of dead jobs too, to change its partitions"):format(partitions.name)
      return nil, message or not_empty, code or "conflict"
    end
  end
  return true
end

--- The first partition is rewritten first and is the authority. If this call is cut short before that, clients reopen
--- the old partitions once the freeze is over; if after, they finish the change.
---@param partitions jobq.Partitions
---@param count integer
---@param text string the settings
---@return true?
---@return string? message
---@return string? code
local function repartition(partitions, count, text)
  local router, old = partitions.router, partitions.list
  local closed, message, code = close_all(partitions)
  if not closed then
    change(partitions, { frozen = false })
    return nil, message, code
  end
  partitions:assume(count)
  local deadline, requests, current = router:deadline(), {}, {}
  for i, partition in ipairs(partitions.list) do
    requests[i], current[partition.keys.meta] = partition:request("shape", { "copy", text }), true
  end
  for _, partition in ipairs(old) do
    requests[#requests + 1] = not current[partition.keys.meta] and partition:request("shape", { "retire" }) or nil
  end
  for _, request in ipairs(requests) do
    local ok
    ok, message, code = router:call(request, deadline)
    if not ok then
      return nil, message, code
    end
  end
  return true
end

---@param stored table
---@param count integer
---@param plain boolean
---@return string? problem
local function incompatibility(stored, count, plain)
  if count > 1 and (plain or stored.foreign and stored.foreign ~= "none") then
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
  local stored, message, code = read_stored(partitions, "force")
  if not stored then
    return nil, message, code
  end
  local changes = to_stored(given)
  for name, value in pairs(changes) do
    stored[name] = value or nil
  end
  local count = given.partitions == nil and #partitions.list or math.floor(given.partitions or 1)
  local problem = incompatibility(stored, count, partitions.router.config.layout == "plain")
  if problem then
    return nil, problem, "invalid"
  elseif count ~= #partitions.list then
    return repartition(partitions, count, to_text(stored))
  end
  return change(partitions, changes)
end

---@param self jobq.Queue
function methods.pause(self)
  return change(self._partitions, { paused = 1 })
end

---@param self jobq.Queue
function methods.resume(self)
  return change(self._partitions, { paused = false })
end

return settings
