-- A queue's partitions as this client knows them. At first it assumes that there is one; see storage/schema.lua.
-- Three verbs reach them: `call` one, call `each`, and `walk` with a cursor.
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

--- Runs `attempt`, and again after each recovery from a schema mismatch. It returns the last partition that it used,
--- then its results. This is for a caller whose words depend on the partitions; any other uses a verb below.
---@param intent jobq.Intent
---@param attempt fun(deadline: number): jobq.Partition, any, string?, string?
---@param deadline? number
---@return any result
---@return string? message
---@return string? code
function Partitions:with_schema(intent, attempt, deadline)
  deadline = deadline or self.router:deadline()
  while true do
    local partition, result, message, code = attempt(deadline)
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

--- Brings `list` up to date, for a caller that has to know the number of partitions before its first call.
---@param intent? jobq.Intent
---@param deadline? number
---@return true? ok
---@return string? message
---@return string? code
function Partitions:refresh(intent, deadline)
  local mismatch = { partitions = self, partition = self.list[1] }
  return schema.recover(mismatch, intent or "read", deadline or self.router:deadline())
end

--- A call of a script. Without `id`, `group` or `position`, the verb `call` goes to the first partition.
---@class jobq.Call
---@field script string
---@field words? (string|number)[]
---@field id? string go to the partitions that have this id, newest copy first, until one finds a job
---@field on_all? boolean with `id`, go on after that
---@field group? string go to this group's partition
---@field position? integer go to this entry of `list`; if there is none, the first stands in for it
---@field first_only? boolean `each` leaves out all partitions but the first
---@field receipt? boolean the script stores a receipt, so that sending it twice applies it once
---@field writes? boolean it has no receipt, and a lost reply makes the outcome unknown
---@field confirm? boolean it fails as `unconfirmed` unless the replicas that the client asks for have it
---@field intent? jobq.Intent "read" if absent
---@field deadline? number
---@field asked? jobq.Partition[] if given, each partition that is called is added to it

---@param self jobq.Partitions
---@param partition jobq.Partition
---@param call jobq.Call
---@param deadline number
local function send(self, partition, call, deadline)
  local request
  if call.receipt then
    request = partition:change(call.script, call.words)
  else
    request = partition:request(call.script, call.words)
    request.writes = call.writes
  end
  if call.asked then
    table.insert(call.asked, partition)
  end
  if not call.confirm then
    return self.router:call(request, deadline)
  end
  request.confirm = true
  local replies, message, code = self.router:finish(self.router:begin(request, deadline))
  if not replies then
    return nil, message, code
  elseif replies.unconfirmed then
    return nil, replies.unconfirmed, "unconfirmed"
  end
  return replies[1]
end

---@param reply any
---@return boolean
local function found_job(reply)
  return reply and reply ~= "not_found"
end

---@param self jobq.Partitions
---@param call jobq.Call
---@param deadline number
---@return jobq.Partition partition
---@return any reply the first that found a job, or else the last
---@return string? message
---@return string? code
local function send_to_holders(self, call, deadline)
  local holders, message, code = locate.holders(self, call.id, deadline)
  if not holders then
    return self.list[1], nil, message, code
  end
  local result
  for _, partition in ipairs(holders) do
    local reply
    reply, message, code = send(self, partition, call, deadline)
    if reply == nil then
      return partition, nil, message, code
    elseif not found_job(result) then
      result = reply
    end
    if found_job(result) and not call.on_all then
      break
    end
  end
  return self.list[1], result
end

--- Calls a script on one partition.
---@param call jobq.Call
---@return any reply
---@return string? message
---@return string? code
function Partitions:call(call)
  return self:with_schema(call.intent or "read", function(deadline)
    if call.id then
      return send_to_holders(self, call, deadline)
    end
    local partition = self.list[call.position] or self.list[1]
    if call.group then
      partition = self:of_group(call.group)
    end
    return partition, send(self, partition, call, deadline)
  end, call.deadline)
end

--- The partitions that `each` goes to.
---@param call jobq.Call
---@return jobq.Partition[]
function Partitions:targets(call)
  return call.first_only and { self.list[1] } or self.list
end

--- Calls a script on each partition.
---@param call jobq.Call
---@return any[]? replies
---@return string? message
---@return string? code
function Partitions:each(call)
  return self:with_schema(call.intent or "read", function(deadline)
    local replies = {}
    for i, partition in ipairs(self:targets(call)) do
      local reply, message, code = send(self, partition, call, deadline)
      if reply == nil then
        return partition, nil, message, code
      end
      replies[i] = reply
    end
    return self.list[1], replies
  end, call.deadline)
end

--- Calls a script again and again on each partition in turn, or on a group's. Each call has a deadline of its own.
--- The script takes a cursor before the call's words, and the second item of its reply is the next, or "" at the end.
---@param call jobq.Call
---@param visit fun(reply: table, position: integer): true|"skip"|nil, string?, string? "skip" leaves this partition
---@return true? ok
---@return string? message
---@return string? code
function Partitions:walk(call, visit)
  local given = call.words or {}
  local words = table.move(given, 1, #given, 2, { "" })
  local next_call = { script = call.script, words = words, receipt = call.receipt, group = call.group, position = 1 }
  repeat
    local reply, message, code = self:call(next_call)
    if not reply then
      return nil, message, code
    end
    local verdict
    verdict, message, code = visit(reply, next_call.position)
    if not verdict then
      return nil, message, code
    end
    words[1] = verdict == "skip" and "" or reply[2]
    if words[1] == "" then
      next_call.position = next_call.position + 1
    end
  until next_call.position > (call.group and 1 or #self.list)
  return true
end

return Partitions
