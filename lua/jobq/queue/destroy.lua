-- Removes a queue. While its keys go it is paused and refuses enqueues, so that no job is left with half of its keys.
local check = require("jobq.util.check")
local control = require("jobq.queue.control")
local core = require("jobq.core")
local declared_config = require("jobq.queue.declared_config")
local queue_names = require("jobq.storage.queue_names")
local scan = require("jobq.storage.scan")
local settings = require("jobq.queue.settings")

local MAX_SWEPT = 1000 -- keys in one script call
local OPTIONS = { drop_undos = check.boolean }
local CONFLICTS = {
  [0] = "queue '%s' has a running job: pause it, and let that end",
  [2] = "queue '%s' has undos that are registered or have yet to end: cancel its jobs and let the undos run, "
    .. "or give the option drop_undos",
}

---@class jobq.Destruction
---@field partitions jobq.Partitions
---@field stopped_at number
---@field drops_undos? boolean
local Destruction = {}
Destruction.__index = Destruction

---@param words (string|number)[] an operation of the script, and its arguments
function Destruction:on_each(words)
  return self.partitions:each({ script = "destroy", words = words })
end

--- Calls the script with "check" or "stop" on every partition.
---@param operation string
---@return true? ok
---@return string? message
---@return string? code
function Destruction:unless_running(operation)
  local partitions = self.partitions
  self.stopped_at = core.now()
  local freeze = math.ceil(partitions.router.config.timeout * 3000) + 1000
  local replies, message, code = self:on_each({ operation, self.drops_undos and "drop" or "keep", freeze })
  if not replies then
    return nil, message, code
  end
  for _, reply in ipairs(replies) do
    if CONFLICTS[reply] then
      return nil, CONFLICTS[reply]:format(partitions.name), "conflict"
    end
  end
  return true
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

--- This client's workers would otherwise restore the queue's settings and schedules.
function Destruction:forget_config()
  declared_config.all(self.partitions.router)[self.partitions.name] = nil
  return true
end

--- Changes jobs a few at a time, for as long as that takes.
---@param call jobq.Call
function Destruction:change_many(call)
  local count, message, code = control.change_many(self.partitions, call, function()
    self:stay_stopped()
  end)
  if not count then
    return nil, message, code
  end
  return self:stay_stopped()
end

function Destruction:drop_undos()
  if not self.drops_undos then
    return true
  end
  return self:change_many({ script = "drop_undos" })
end

--- Their children may be in other queues.
function Destruction:cancel_parents()
  return self:change_many({ script = "purge", words = { "blocked" } })
end

function Destruction:clear()
  return self:on_each({ "clear" })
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
      replies, message, code = self:on_each({ "drain" })
    end
    if not replies then
      return nil, message, code
    end
  until replies[1] == 0
  return scan.each(partitions.router, partitions.list[1].keys.details .. "*", function(keys)
    for first = 1, #keys, MAX_SWEPT do
      local words = table.move(keys, first, math.min(first + MAX_SWEPT - 1, #keys), 2, { "sweep" })
      local ok, message, code = self:on_each(words)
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
      if not is_meta[key] then
        others[#others + 1] = key
      end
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
  if not ok then
    return nil, message, code
  end
  for i = #partitions.list, 1, -1 do
    ok, message, code = partitions.router:call(partitions.list[i]:request("destroy", { "remove" }))
    if not ok and code ~= "schema" then -- That code means that the call was sent twice.
      return nil, message, code
    end
  end
  partitions:assume(1)
  return true
end

function Destruction:check_scan()
  return scan.probe(self.partitions.router)
end

local STAGES = {
  Destruction.check_scan,
  Destruction.stop,
  Destruction.forget_config,
  Destruction.drop_undos,
  Destruction.cancel_parents,
  Destruction.clear,
  Destruction.remove_plain_details,
  Destruction.remove_keys,
  Destruction.remove_partitions,
}

---@param self jobq.Queue
---@param options? {drop_undos?: boolean}
---@return true? ok
---@return string? message
---@return string? code
local function destroy(self, options)
  local given = check.options(options, OPTIONS)
  local partitions = self._partitions
  local destruction = setmetatable({ partitions = partitions, stopped_at = 0 }, Destruction)
  destruction.drops_undos = given.drop_undos
  for _, stage in ipairs(STAGES) do
    local ok, message, code = stage(destruction)
    if not ok then
      return nil, message, code
    end
  end
  return true
end

--- Fails as `destroy` would now, and changes nothing.
---@param queue jobq.Queue
---@param drops_undos? boolean
local function check_destroy(queue, drops_undos)
  return setmetatable({ partitions = queue._partitions, drops_undos = drops_undos }, Destruction):unless_running(
    "check"
  )
end

return { methods = { destroy = destroy }, check = check_destroy }
