-- Carries messages from the partitions that have them to those that they are for: that children have ended, that their
-- parent has, or that it asks after them. A message that is not settled comes due again, so a failure loses none.
local Partition = require("jobq.storage.partition")
local circles = require("jobq.queue.circles")
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")
local schema = require("jobq.storage.schema")

local ANSWER = protocol.ANSWER

---@class jobq.Relay
---@field router jobq.Router
---@field once? boolean it tries each request once, as a worker's loop has to
---@field due table<string, jobq.Partition> by address, those that have messages that are due
---@field known table<string, jobq.Partition> by address
---@field problem? string the latest failure
local Relay = {}
Relay.__index = Relay

---@param router jobq.Router
---@param options? {once: boolean}
---@return jobq.Relay
function Relay.new(router, options)
  return setmetatable({ router = router, once = options and options.once, due = {}, known = {} }, Relay)
end

--- Says that a partition has messages that are due.
---@param partition jobq.Partition
function Relay:note(partition)
  self.due[partition.address] = partition
end

---@param partition jobq.Partition
---@param request jobq.Request
---@return any reply
---@return string? code
function Relay:call(partition, request)
  request.once = self.once
  local replies, message, code = schema.send_to_address(self.router, partition, request)
  if not replies or replies.unconfirmed then
    self.problem = message or replies and replies.unconfirmed
    return nil, code
  end
  return replies[1]
end

---@param address string
---@return jobq.Partition
function Relay:partition_at(address)
  self.known[address] = self.known[address] or Partition.at(self.router.config, address)
  return self.known[address]
end

--- Looks for a circle through a blocked parent, and returns the answer to its message.
---@param address string
---@param id string
---@return string
function Relay:check_circle(address, id)
  local found = circles.break_one(function(at, entry, words)
    local partition, problem = self:partition_at(at), self.problem
    local reply, code = self:call(partition, partition:request(entry, words))
    if code == "schema" then
      self.problem = problem
      return false
    elseif reply and entry == "break_circle" then
      self:note(partition)
    end
    return reply
  end, address, id)
  return found and ANSWER.again or found == false and ANSWER.handled or ANSWER.failed
end

--- Delivers messages to one partition, and keeps the gravest answer that each has had.
---@param address string
---@param messages {id: string, body: string, answer: string}[]
function Relay:deliver(address, messages)
  local target = self:partition_at(address)
  local words = {}
  for i, message in ipairs(messages) do
    words[2 * i - 1] = message.id
    words[2 * i] = message.body
  end
  local request = target:request("deliver_messages", words)
  request.confirm = true -- The sender forgets a message, so a failover must not.
  local reply = self:call(target, request)
  for i, message in ipairs(messages) do
    local answer = reply and reply[1]:sub(i, i) or ANSWER.failed
    if answer:byte() > message.answer:byte() then
      message.answer = answer
    end
  end
  if reply and reply[2] == 1 then -- That queue may have no worker.
    self:note(target)
  end
end

--- Delivers one batch of a partition's messages.
---@param partition jobq.Partition
---@return boolean reached
function Relay:forward(partition)
  local taken = self:call(partition, partition:request("take_messages"))
  if not taken then
    return false
  end
  local messages, by_address = {}, {}
  for at = 1, #taken, 3 do
    messages[#messages + 1] = { id = taken[at], body = taken[at + 2], answer = ANSWER.handled }
    if taken[at]:sub(1, 1) == protocol.MESSAGE.circle and taken[at + 2] ~= "" then
      messages[#messages].answer = self:check_circle(partition.address, core.unpack(taken[at + 2]).parent)
    end
    for address in taken[at + 1]:gmatch("[^,]+") do
      by_address[address] = by_address[address] or {}
      table.insert(by_address[address], messages[#messages])
    end
  end
  for address, addressed in pairs(by_address) do
    self:deliver(address, addressed)
  end
  local answers = {}
  for i, message in ipairs(messages) do
    answers[2 * i - 1] = message.id
    answers[2 * i] = message.answer
  end
  if answers[1] then
    local has_more = self:call(partition, partition:request("settle_messages", answers)) == 1
    self.due[partition.address] = has_more and partition or nil
  end
  return true
end

--- Delivers one batch from each partition that was noted. That can leave more to do in `due`.
---@return string? problem the latest failure of this turn
function Relay:turn()
  local due = self.due
  self.due = {}
  self.problem = nil
  for _, partition in pairs(due) do
    if not self:forward(partition) then
      break -- The syncs of workers find the others again.
    end
  end
  return self.problem
end

--- Delivers what a client's change has posted, and what follows from that, since the queues may have no workers.
---@param router jobq.Router
---@param partition jobq.Partition
function Relay.drain(router, partition)
  local self = Relay.new(router)
  self:note(partition)
  while next(self.due) and not self.problem do
    self:turn()
  end
end

return Relay
