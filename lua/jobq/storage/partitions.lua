-- A queue's partitions as this client knows them. It assumes one. Every script checks that assumption, and answers
-- with the code "shape" if the queue is not set up yet or is another shape; `reconcile` then finds out which.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local keys = require("jobq.storage.keys")
local log = require("jobq.util.log")
local runtime = require("jobq.runtime")

local PAUSE_WHILE_FROZEN = 0.02

---@class jobq.Partitions
---@field router jobq.Router
---@field name string
---@field list jobq.Partition[] replaced, never changed
local Partitions = { MAX = 256 }
Partitions.__index = Partitions

---@param router jobq.Router
---@param name string
---@param count? integer
---@return jobq.Partitions
function Partitions.new(router, name, count)
  local self = setmetatable({ router = router, name = name }, Partitions)
  self:assume(count or 1)
  return self
end

---@param count integer
function Partitions:assume(count)
  local list = {}
  for i = 1, count do
    list[i] = Partition.new(self.router.config, self.name, i - 1, count)
  end
  self.list = list
end

--- Schedules live on the first partition, and a script can enqueue only on its own.
---@param id? string
---@return jobq.Partition
function Partitions:of(id)
  local list = self.list
  if not (id and list[2]) or id:sub(1, 9) == "schedule:" then
    return list[1]
  end
  return list[core.crc16(id) % #list + 1]
end

--- "read" never creates a queue, "write" does, and "force" does so on a full Redis too.
---@alias jobq.Intent "read"|"write"|"force"

---@param intent jobq.Intent
---@param deadline number
---@return any ok
---@return string? message
---@return string? code
function Partitions:create(intent, deadline)
  local router, force = self.router, intent == "force" and "1" or "0"
  local registry, script = keys.registry(router.config.prefix), Partition.scripts.register
  local bytes = core.command({ "EVALSHA", script.sha, 1, registry, self.name, force })
  local ok, message, code =
    router:call({ slot = Partition.slot_of(registry), script = script, bytes = bytes }, deadline)
  if not ok then
    return nil, message, code
  end
  return router:call(self.list[1]:request("shape", { "create", force }), deadline)
end

---@param shape string
---@return integer? count
---@return string? problem
function Partitions:parse_shape(shape)
  local format, layout, count = shape:match("^(%d+) ?(%a*) ?(%d*)")
  local ours = self.router.config.layout
  count = tonumber(count)
  if tonumber(format) ~= Partition.FORMAT then
    return nil,
      ("has format version %s, and this jobq reads %d"):format(log.printable(format or shape), Partition.FORMAT)
  elseif not count or count < 1 or count > Partitions.MAX or shape ~= ("%s %s %d"):format(format, layout, count) then
    return nil, "has a damaged shape field"
  elseif layout ~= ours then
    return nil, ('uses option layout = "%s", and this client "%s"'):format(layout, ours)
  end
  return count
end

--- Learns the queue's shape from its first partition, and brings `partition` in line if it is that which is wrong.
---@param partition jobq.Partition
---@param intent jobq.Intent
---@param deadline number
---@return any ok
---@return string? message
---@return string? code
function Partitions:reconcile(partition, intent, deadline)
  if core.now() >= deadline then
    return nil, ("the partitions of queue '%s' keep changing"):format(self.name), "unavailable"
  end
  local stored, message, code = self.router:call(self.list[1]:request("shape", { "read" }), deadline)
  if not stored then
    return nil, message, code
  end
  local count, problem = 1, nil ---@type integer?, string?
  if stored[1] then
    count, problem = self:parse_shape(stored[1])
  end
  if not count then
    return nil, ("queue '%s' %s"):format(self.name, problem), "redis"
  elseif count ~= #self.list then
    self:assume(count)
  elseif partition.index > 0 and stored[3] == 1 then
    runtime.current().sleep(PAUSE_WHILE_FROZEN)
  elseif partition.index > 0 and partition.shape == stored[1] then
    return self.router:call(partition:request("shape", { "copy", stored[2] }), deadline)
  end
  if not stored[1] and intent ~= "read" then
    return self:create(intent, deadline)
  end
  return true
end

--- Runs `action` until it meets the shape that it assumed. It has to be safe to start again.
---@param intent jobq.Intent
---@param action fun(deadline: number): jobq.Partition, any, string?, string?, any
---@param deadline? number
---@return any result
---@return string? message
---@return string? code
---@return any extra
function Partitions:settle(intent, action, deadline)
  deadline = deadline or self.router:deadline()
  while true do
    local partition, result, message, code, extra = action(deadline)
    if code ~= "shape" then
      return result, message, code, extra
    end
    result, message, code = self:reconcile(partition, intent, deadline)
    if not result then
      return nil, message, code
    end
  end
end

--- Calls a script on the partition of an id, or on the first.
---@param id? string
---@param build fun(partition: jobq.Partition): jobq.Request
---@param intent? jobq.Intent
---@param deadline? number
---@return any reply
---@return string? message
---@return string? code
function Partitions:call(id, build, intent, deadline)
  local reply, message, code = self:settle(intent or "read", function(by)
    local partition = self:of(id)
    return partition, self.router:call(build(partition), by)
  end, deadline)
  return reply, message, code
end

--- Calls a script on every partition.
---@param script string
---@param words? (string|number)[]
---@param intent? jobq.Intent
---@return any[]? replies
---@return string? message
---@return string? code
function Partitions:each(script, words, intent)
  local replies, message, code = self:settle(intent or "read", function(deadline)
    local replies, list = {}, self.list
    for i, partition in ipairs(list) do
      local reply, message, code = self.router:call(partition:request(script, words), deadline)
      if reply == nil then
        return partition, nil, message, code
      end
      replies[i] = reply
    end
    return list[1], replies
  end)
  return replies, message, code
end

return Partitions
