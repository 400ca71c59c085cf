-- Enqueues the children of an await, in slices. Before each, the parent says which of them it has not heard of, and
-- the entry `enqueue_children` leaves out those that it has already. So all this can be repeated.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local placement = require("jobq.queue.placement")
local protocol = require("jobq.protocol.workflow")

local SLICE = 400
local SLICE_OF_RETRIES = 100 -- Reviving a child takes Redis longer than creating one.
local CLOCK_LIFE = 3 -- A partition's time is used for this long; a slice is late after 10 s.

---@class jobq.Child
---@field queue string
---@field id string
---@field encoded_job string
---@field group? string

---@class jobq.ChildBatch all that is needed to send an await's children
---@field key string
---@field family string
---@field partial? boolean
---@field children jobq.Child[]
---@field shape string see queue/awaited.lua
---@field fields string[] reserved fields and values that all the children get
---@field is_retry boolean
---@field begins_tree boolean these are the first children of a job that has no parent
---@field partitions_of fun(queue: string): jobq.Partitions
---@field note_full fun() is called if Redis is full

---@class jobq.Sender
---@field checkpoints jobq.Checkpoints
---@field batch jobq.ChildBatch
---@field queues string the placement, until the parent has it
---@field has_begun boolean the parent has the await, or needs no room in Redis for it
---@field overdraws? boolean Redis was full when the await began
local Sender = {}
Sender.__index = Sender

local clocks = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Partition, {time: number, read_at: number}>

--- Returns a recent time of a partition's node. Reading it also checks the queue's schema.
---@param partitions jobq.Partitions
---@param partition jobq.Partition
---@param deadline number
---@return number? time
---@return string? message
---@return string? code
local function read_clock(partitions, partition, deadline)
  local now = core.now()
  if not clocks[partition] or now - clocks[partition].read_at > CLOCK_LIFE then
    local reply, message, code = partitions.router:call(partition:request("children_clock"), deadline)
    if not reply then
      return nil, message, code
    end
    clocks[partition] = { time = tonumber(reply[1]) or 0, read_at = now }
  end
  return clocks[partition].time
end

--- Finds out whether a queue can take its children.
---@param partitions jobq.Partitions
---@param positions integer[]
---@return any ok
---@return string? message
---@return string? code
function Sender:check(partitions, positions)
  for _, position in ipairs(positions) do
    local group = self.batch.children[position].group
    local message, code = hash_tags.refusal(partitions, group or "", "the group")
    if message then
      return nil, ("child %d: %s"):format(position, message), code == "invalid" and "fatal" or code
    end
  end
  return partitions:with_schema("write", function(deadline)
    return partitions.list[1], read_clock(partitions, partitions.list[1], deadline)
  end)
end

--- The positions of one partition's children, of which those from `first` on are still to be sent.
---@alias jobq.Unsent {partition: jobq.Partition, first: integer, [integer]: integer}

---@param partitions jobq.Partitions
---@param positions integer[]
---@return jobq.Unsent[]
function Sender:split(partitions, positions)
  local list, by_partition = {}, {}
  for _, position in ipairs(positions) do
    local child = self.batch.children[position]
    local partition = partitions:of_new_job(child.id, child.encoded_job)
    if not by_partition[partition] then
      by_partition[partition] = { partition = partition, first = 1 }
      list[#list + 1] = by_partition[partition]
    end
    table.insert(by_partition[partition], position)
  end
  return list
end

--- Asks the parent about the next children. Returns the round, and a digit for each: 1 if it has to be sent.
---@param unsent jobq.Unsent
---@return {round: integer, digits: string}?
---@return string? message
---@return string? code
function Sender:ask_parent(unsent)
  local batch = self.batch
  local last = math.min(unsent.first + (batch.is_retry and SLICE_OF_RETRIES or SLICE) - 1, #unsent)
  local fields = {
    kind = protocol.KIND.await,
    key = batch.key,
    family = batch.family,
    total = #batch.children,
    partial = batch.partial,
    shape = self.queues ~= "" and batch.shape or nil,
    target = unsent.partition.address,
    positions = table.move(unsent, unsent.first, last, 1, {}),
  }
  local reply, message, code =
    self.checkpoints:remember(fields, self.queues, not self.has_begun and "begin_tree" or nil)
  if code == "full" and not self.has_begun then
    batch.note_full()
    self.overdraws = true
    fields.overdraws = true
    reply, message, code = self.checkpoints:remember(fields, self.queues)
  end
  if not reply then
    return nil, message, code
  end
  self.queues = ""
  self.has_begun = true
  return { round = reply[2], digits = reply[3] }
end

--- Sends one slice, and moves `unsent.first` past what needs no more sending.
---@param partitions jobq.Partitions
---@param unsent jobq.Unsent
---@param deadline number
---@return true? ok
---@return string? message
---@return string? code
function Sender:send_slice(partitions, unsent, deadline)
  local batch = self.batch
  local partition = unsent.partition
  local router = partitions.router
  local wanted
  local since, message, code = read_clock(partitions, partition, deadline)
  if since then
    wanted, message, code = self:ask_parent(unsent)
  end
  if not wanted then
    return nil, message, code
  end
  local encoded_jobs, places = {}, {}
  for at in wanted.digits:gmatch("()1") do
    places[#places + 1] = unsent.first + at - 1
    encoded_jobs[#places] = batch.children[unsent[places[#places]]].encoded_job
  end
  local after = unsent.first + #wanted.digits
  if not places[1] then
    unsent.first = after
    return true
  end
  local about = { family = batch.family, round = wanted.round, since = since, fields = batch.fields }
  about.address = self.checkpoints.partition.address
  about.go_first = self.overdraws
  local request, last = partition:slice_about("enqueue_children", core.pack(about, "the children"), encoded_jobs)
  local replies
  replies, message, code = router:finish(router:begin(request, deadline))
  if not replies then
    clocks[partition] = nil
    return nil, message, code
  elseif replies.unconfirmed then
    clocks[partition] = nil
    return nil, replies.unconfirmed, "unconfirmed"
  end
  local word = replies[1][2]
  if word == "closed" then
    return nil, "the job has ended", "stale"
  elseif word == "late" then
    clocks[partition] = nil
  else
    unsent.first = places[last + 1] or after
  end
  return true
end

---@param partitions jobq.Partitions
---@param positions integer[]
---@return true? ok
---@return string? message
---@return string? code
function Sender:send(partitions, positions)
  local assumed, list
  local function send_next(deadline)
    if assumed ~= partitions.list then -- Partitions change only while a queue is empty, so it can start again.
      assumed = partitions.list
      list = self:split(partitions, positions)
    end
    return list[1].partition, self:send_slice(partitions, list[1], deadline)
  end
  repeat
    local ok, message, code = partitions:with_schema("write", send_next)
    if not ok then
      return nil, message, code
    elseif list[1].first > #list[1] then
      table.remove(list, 1)
    end
  until not list[1]
  return true
end

---@param checkpoints jobq.Checkpoints the parent's
---@param batch jobq.ChildBatch
---@return true? ok
---@return string? message
---@return string? code
return function(checkpoints, batch)
  local sender = setmetatable({
    checkpoints = checkpoints,
    batch = batch,
    queues = placement.pack(batch.children),
    has_begun = not batch.begins_tree,
  }, Sender)
  local names, positions = {}, {}
  for position, child in ipairs(batch.children) do
    if not positions[child.queue] then
      names[#names + 1] = child.queue
      positions[child.queue] = {}
    end
    table.insert(positions[child.queue], position)
  end
  for _, stage in ipairs({ sender.check, sender.send }) do -- No child is sent unless every queue can take its own.
    for _, name in ipairs(names) do
      local ok, message, code = stage(sender, batch.partitions_of(name), positions[name])
      if not ok then
        return nil, message, code
      end
    end
  end
  return true
end
