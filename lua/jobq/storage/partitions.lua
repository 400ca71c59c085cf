-- A queue's partitions as this client knows them. At first it assumes that there is one. Every script checks the
-- assumed schema. It fails with the code "schema" if the queue is new or has another, and `reconcile` finds out which.
-- It fails with the code "feature" if it needs one that the queue does not have yet, and `raise` adds that.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local features = require("jobq.protocol.features")
local locate = require("jobq.storage.locate")
local log = require("jobq.util.log")
local registry = require("jobq.storage.registry")
local runtime = require("jobq.runtime")

local PAUSE_WHILE_FROZEN = 0.02
local LATEST_FORMAT = 2

---@class jobq.Partitions
---@field router jobq.Router
---@field name string
---@field list jobq.Partition[] replaced, never changed
---@field has_groups? boolean it is known to have them; see jobq/storage/locate.lua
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

--- "read" never creates a queue, "write" does, and "force" does so on a full Redis too.
---@alias jobq.Intent "read"|"write"|"force"

---@alias jobq.Stored {schema: string|false, settings: string, frozen: boolean, features: string}

---@param reply table of the script that reads a schema
---@return jobq.Stored
function Partitions.stored_from(reply)
  return { schema = reply[1], settings = reply[2], frozen = reply[3] == 1, features = reply[4] }
end

--- The first partition is the authority on the schema and the settings.
---@param deadline number
---@return jobq.Stored? stored
---@return string? message
---@return string? code
function Partitions:read_stored(deadline)
  local reply, message, code = self.router:call(self.list[1]:request("shape", { "read" }), deadline)
  return reply and Partitions.stored_from(reply), message, code
end

---@param stored jobq.Stored
---@return integer? count
---@return string? problem
function Partitions:parse_schema(stored)
  local schema, unknown = stored.schema or "", features.find_unknown(stored.features)
  local format, layout, count = schema:match("^(%d+) ?(%a*) ?(%d*)")
  local ours = self.router.config.layout
  count = tonumber(count)
  if format ~= "1" and format ~= "2" then
    return nil,
      ("has format version %s, and this jobq reads up to %d"):format(log.printable(format or schema), LATEST_FORMAT)
  elseif unknown then
    return nil, ("uses the feature '%s', which this jobq does not know"):format(log.printable(unknown))
  elseif format == "2" and stored.features == "" then
    return nil, "has format version 2, and has lost its list of features"
  elseif not count or count < 1 or count > Partitions.MAX or schema ~= ("%s %s %d"):format(format, layout, count) then
    return nil, "has a damaged shape field"
  elseif layout ~= ours then
    return nil, ('uses option layout = "%s", and this client "%s"'):format(layout, ours)
  end
  return count
end

--- Learns the queue's schema from its first partition. If that was known already, `partition` lacks it and gets a copy.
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
  local stored, message, code = self:read_stored(deadline)
  if not stored then
    return nil, message, code
  end
  local count, problem = 1, nil ---@type integer?, string?
  if stored.schema then
    count, problem = self:parse_schema(stored)
  end
  if not count then
    return nil, ("queue '%s' %s"):format(self.name, problem), "redis"
  elseif count ~= #self.list then
    self:assume(count)
  elseif partition.index > 0 and stored.frozen then
    runtime.current().sleep(PAUSE_WHILE_FROZEN)
  elseif partition.index > 0 and partition:has_schema(stored.schema) then
    return self.router:call(partition:request("shape", { "copy", stored.settings, stored.features }), deadline)
  end
  if not stored.schema and intent ~= "read" then
    local force = intent == "force" and "1" or "0"
    local ok, why, why_code = self.router:call(registry.request(self.router, self.name, force), deadline)
    if not ok then
      return nil, why, why_code
    end
    return self.router:call(self.list[1]:request("shape", { "create", force }), deadline)
  end
  return true
end

--- Raises the queue to format 2, with a feature. The first partition goes first, because old clients copy its schema to
--- the others. All are checked before that, so that a refusal leaves old processes the whole queue.
---@param feature string
---@param deadline? number
---@return true? ok
---@return string? message
---@return string? code "conflict" while a worker that reads only format 1 has a lease
function Partitions:raise(feature, deadline)
  return self:with_schema("force", function(by)
    for _, operation in ipairs({ "check", "raise" }) do
      for _, partition in ipairs(self.list) do
        local reply, message, code = self.router:call(partition:request("raise", { feature, operation }), by)
        if type(reply) == "string" then
          local text = "queue '%s' cannot use %s until the worker %s, of an older jobq, has stopped: upgrade it first"
          return partition, nil, text:format(self.name, (feature:gsub("_", " ")), log.printable(reply)), "conflict"
        elseif not reply then
          return partition, nil, message, code
        end
      end
    end
    return self.list[1], true
  end, deadline)
end

--- Returns the feature that a script asked for.
---@param message string of a failure with the code "feature"
---@return string
function Partitions.needed_feature(message)
  return message:match("JOBQ_FEATURE ([%w_]+)")
end

--- Runs `action`, and again after each schema mismatch or raise. It returns the last partition that it used, then its
--- results.
---@param intent jobq.Intent
---@param action fun(deadline: number): jobq.Partition, any, string?, string?
---@param deadline? number
---@return any result
---@return string? message
---@return string? code
function Partitions:with_schema(intent, action, deadline)
  deadline = deadline or self.router:deadline()
  while true do
    local partition, result, message, code = action(deadline)
    if code == "schema" then
      result, message, code = self:reconcile(partition, intent, deadline)
    elseif code == "feature" then
      result, message, code = self:raise(Partitions.needed_feature(message --[[@as string]]), deadline)
    else
      return result, message, code
    end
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
