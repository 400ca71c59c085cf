-- A queue's partitions as this client knows them. At first it assumes that there is one; see storage/schema.lua.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local locate = require("jobq.storage.locate")
local schema = require("jobq.storage.schema")

---@class jobq.Partitions
---@field router jobq.Router
---@field name string
---@field list jobq.Partition[] replaced, never changed
---@field has_groups? boolean it is known to have them; see jobq/storage/locate.lua
local Partitions = {}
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

---@param group string
---@return jobq.Partition
function Partitions:of_group(group)
  return self.list[core.crc16(group) % #self.list + 1]
end

--- A job's group picks its partition, so that the group's order and limits are exact.
---@param id string
---@param encoded_job string
---@return jobq.Partition
function Partitions:of_new_job(id, encoded_job)
  local group = self.list[2] and core.job_group(encoded_job)
  return group and self:of_group(group) or self:of(id)
end

--- Runs `attempt`, and again after each recovery from a schema mismatch. It gets the deadline and the further
--- arguments, and returns the last partition that it used, then its results.
---@param intent jobq.Intent
---@param attempt fun(deadline: number, ...): jobq.Partition, any, string?, string?
---@param deadline? number
---@return any result
---@return string? message
---@return string? code
function Partitions:with_schema(intent, attempt, deadline, ...)
  deadline = deadline or self.router:deadline()
  while true do
    local partition, result, message, code = attempt(deadline, ...)
    if code ~= "schema" then
      return result, message, code
    end
    result, message, code =
      schema.recover({ partitions = self, partition = partition, refusal = message }, intent, deadline)
    if not result then
      return nil, message, code
    end
  end
end

--- Calls a script on the partitions that have an id, newest copy first, and returns the first reply that found a job.
---@param id string
---@param build fun(partition: jobq.Partition): jobq.Request
---@param options {deadline: number, on_all?: boolean} `on_all` goes on after that reply
---@return jobq.Partition partition
---@return any reply
---@return string? message
---@return string? code
function Partitions:call_holders(id, build, options)
  local holders, message, code = locate.holders(self, id, options.deadline)
  local found
  for _, partition in ipairs(holders or {}) do
    local reply
    reply, message, code = self.router:call(build(partition), options.deadline)
    if reply == nil then
      return partition, nil, message, code
    end
    found = found and found ~= "not_found" and found or reply
    if found and found ~= "not_found" and not options.on_all then
      break
    end
  end
  return self.list[1], found, message, code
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
  return self:with_schema(intent or "read", function(by)
    if id then
      return self:call_holders(id, build, { deadline = by })
    end
    return self.list[1], self.router:call(build(self.list[1]), by)
  end, deadline)
end

--- Calls a script on the partition at a position of `list`. If there is none by then, the first stands in for it.
---@param position integer
---@param build fun(partition: jobq.Partition): jobq.Request
---@return any reply
---@return string? message
---@return string? code
function Partitions:call_at(position, build)
  return self:with_schema("read", function(deadline)
    local partition = self.list[position] or self.list[1]
    return partition, self.router:call(build(partition), deadline)
  end)
end

--- Calls a script on every partition.
---@param script string
---@param words? (string|number)[]
---@param intent? jobq.Intent
---@return any[]? replies
---@return string? message
---@return string? code
function Partitions:each(script, words, intent)
  return self:with_schema(intent or "read", function(deadline)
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
end

return Partitions
