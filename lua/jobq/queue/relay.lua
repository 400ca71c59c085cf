-- Carries messages from the partitions that have them to those that they are for. protocol/workflow.lua lists the
-- kinds. A message that is not settled comes due again, so a failure loses none.
local Courier = require("jobq.queue.limiters.courier")
local Partition = require("jobq.storage.partition")
local Partitions = require("jobq.storage.partitions")
local circles = require("jobq.queue.circles")
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")
local schema = require("jobq.storage.schema")

local ANSWER, MESSAGE = protocol.ANSWER, protocol.MESSAGE

---@class jobq.Relay
---@field router jobq.Router
---@field once? boolean it tries each request once, as a worker's loop has to
---@field due table<string, jobq.Partition> by address, those that have messages that are due
---@field known table<string, jobq.Partition> by address
---@field queues table<string, jobq.Partitions> by name, those that undos were sent to
---@field problem? string the latest failure
local Relay = {}
Relay.__index = Relay

---@param router jobq.Router
---@param options? {once: boolean}
---@return jobq.Relay
function Relay.new(router, options)
  return setmetatable({ router = router, once = options and options.once, due = {}, known = {}, queues = {} }, Relay)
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

--- Enqueues the undo of a message, and returns the answer to that. The message stays until the undo has ended.
---@param message_id string
---@param body {parent: string, undo: string}
---@return string
function Relay:enqueue_undo(message_id, body)
  local undo = core.unpack(body.undo) ---@type jobq.StoredUndo
  local id = protocol.undo_id(message_id:match("^%l (%x+) %d+ (%d+)"))
  undo.words[1] = id
  local encoded_job, problem = core.strlist(undo.words), self.problem
  local partitions = self.queues[undo.queue] or Partitions.new(self.router, undo.queue)
  self.queues[undo.queue] = partitions
  local target = partitions:of_new_job(id, encoded_job)
  local reply, code = self:call(target, (target:slice_about("enqueue_undo", body.parent, { encoded_job })))
  if code == "schema" then
    local mismatch = { partitions = partitions, partition = target, refusal = self.problem } ---@type jobq.Mismatch
    schema.recover_all(self.router, { mismatch })
    self.problem = mismatch.failure and mismatch.failure.message or problem
    return mismatch.failure and ANSWER.failed or ANSWER.again
  elseif reply == 1 then
    self:note(target)
  end
  return reply and ANSWER.busy or ANSWER.failed
end

--- Returns the answer to a message before any partition has had it. For two kinds, the client itself does the work.
---@param from jobq.Partition
---@param id string
---@param body string
---@return string
function Relay:first_answer(from, id, body)
  local kind = body ~= "" and id:sub(1, 1)
  if kind == MESSAGE.circle then
    return self:check_circle(from.address, core.unpack(body).parent)
  elseif kind == MESSAGE.undo then
    return self:enqueue_undo(id, (core.unpack(body)))
  end
  return ANSWER.handled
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
    local id, body = taken[at], taken[at + 2]
    messages[#messages + 1] = { id = id, body = body, answer = self:first_answer(partition, id, body) }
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
  Courier.withdraw(router, partition)
end

return Relay
