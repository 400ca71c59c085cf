-- Removes a queue. While its keys go it is paused and refuses enqueues, so that no job is left with half of its keys.
local changes = require("jobq.storage.changes")
local core = require("jobq.core")
local queue_names = require("jobq.storage.queue_names")
local registered = require("jobq.storage.registered")
local scan = require("jobq.storage.scan")
local settings = require("jobq.storage.settings")

local MAX_SWEPT = 1000 -- keys in one script call

---@class jobq.Destruction
---@field partitions jobq.Partitions
---@field stopped_at number
local Destruction = {}
Destruction.__index = Destruction

--- Calls the script with "check" or "stop" on every partition.
---@param operation string
---@return true? ok
---@return string? message
---@return string? code
function Destruction:unless_running(operation)
  local partitions = self.partitions
  self.stopped_at = core.now()
  local freeze = math.ceil(partitions.router.config.timeout * 3000) + 1000
  local replies, message, code = partitions:each("destroy", { operation, freeze })
  for _, reply in ipairs(replies or {}) do
    if reply == 0 then
      return nil, ("queue '%s' has a running job: pause it, and let that end"):format(partitions.name), "conflict"
    end
  end
  return replies and true, message, code
end

--- The refusal of enqueues ends by itself if this process dies, so it has to be renewed.
function Destruction:stay_stopped()
  if core.now() - self.stopped_at < self.partitions.router.config.timeout then
    return true
  end
  return self:unless_running("stop")
end

function Destruction:stop()
  local partitions = self.partitions
  local before, message, code = settings.read(partitions, "read")
  if not before then
    return nil, message, code
  end
  local ok
  ok, message, code = self:unless_running("check")
  if ok then
    ok, message, code = self:unless_running("stop")
    if code == "conflict" then -- A job was fetched in between.
      settings.change(partitions, { paused = before.paused or false, frozen = false })
    end
  end
  return ok, message, code
end

--- Their children may be in other queues.
function Destruction:cancel_parents()
  local count, message, code = changes.purge(self.partitions, "blocked", function()
    self:stay_stopped()
  end)
  if not count then
    return nil, message, code
  end
  return self:stay_stopped()
end

function Destruction:clear()
  return self.partitions:each("destroy", { "clear" })
end

--- In the plain layout, details have no queue in their key's name.
function Destruction:remove_plain_details()
  local partitions = self.partitions
  if partitions.router.config.layout ~= "plain" then
    return true
  end
  repeat
    local replies, message, code = self:stay_stopped() ---@type any, string?, string?
    if replies then
      replies, message, code = partitions:each("destroy", { "drain" })
    end
    if not replies then
      return nil, message, code
    end
  until replies[1] == 0
  return scan.each(partitions.router, partitions.list[1].keys.details .. "*", function(keys)
    for first = 1, #keys, MAX_SWEPT do
      local words = table.move(keys, first, math.min(first + MAX_SWEPT - 1, #keys), 2, { "sweep" })
      local ok, message, code = partitions:each("destroy", words)
      if not ok then
        return nil, message, code
      end
    end
    return self:stay_stopped()
  end)
end

--- The pattern also finds what is left of partitions that the queue had earlier.
function Destruction:remove_keys()
  local partitions, is_meta = self.partitions, {}
  for _, partition in ipairs(partitions.list) do
    is_meta[partition.keys.meta] = true
  end
  local pattern = ("%s:{%s[#}]*"):format(partitions.router.config.prefix, partitions.name)
  return scan.each(partitions.router, pattern, function(keys)
    local others = {}
    for _, key in ipairs(keys) do
      others[#others + 1] = not is_meta[key] and key or nil
    end
    local ok, message, code = scan.unlink(partitions.router, others)
    if not ok then
      return nil, message, code
    end
    return self:stay_stopped()
  end)
end

--- The name goes first, so that a client which uses the queue again registers it afterwards. The first partition goes
--- last, because clients copy its schema to the others.
function Destruction:remove_partitions()
  local partitions = self.partitions
  local ok, message, code = queue_names.remove(partitions.router, partitions.name) ---@type any, string?, string?
  for i = #partitions.list, 1, -1 do
    if ok then
      ok, message, code = partitions.router:call(partitions.list[i]:request("destroy", { "remove" }))
      ok = ok or code == "schema" -- The call was sent twice.
    end
  end
  if ok then
    partitions:assume(1)
  end
  return ok or nil, message, code
end

---@param partitions jobq.Partitions
---@return true? ok
---@return string? message
---@return string? code
return function(partitions)
  registered.all(partitions.router)[partitions.name] = nil
  local destruction = setmetatable({ partitions = partitions, stopped_at = 0 }, Destruction)
  local ok, message, code = scan.probe(partitions.router) ---@type any, string?, string?
  for _, step in ipairs({
    "stop",
    "cancel_parents",
    "clear",
    "remove_plain_details",
    "remove_keys",
    "remove_partitions",
  }) do
    if ok then
      ok, message, code = destruction[step](destruction)
    end
  end
  if not ok then
    return nil, message, code
  end
  return true
end
