-- Sends many encoded jobs. Each partition has one unanswered slice at a time, so a retry cannot reorder its jobs.
-- Slices for different nodes are sent side by side.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local schema = require("jobq.storage.schema")
local status = require("jobq.storage.status")

--- The unsent jobs of one partition.
---@class jobq.Backlog
---@field partition jobq.Partition
---@field encoded_jobs string[]
---@field indexes? integer[] of the jobs in the caller's list, unless they are the same
---@field first integer
---@field last? integer of the unanswered slice
---@field pending? jobq.Pending
---@field is_resent? boolean that slice is one of an earlier call
---@field next? [jobq.Request, integer] the slice after that, and its last job

---@class jobq.Encoded
---@field ids string[]
---@field encoded_jobs string[]
---@field entry? string to call in place of `enqueue`
---@field meanwhile? fun() is called while Redis works on each slice. It must not fail, or do I/O.
---@field unanswered? table<jobq.Partition, [jobq.Request, integer]> if given, it keeps each slice that may have been
--- applied, with its size. When the same jobs come first in a later call, that slice is sent in their place.

---@class jobq.Bulk: jobq.Encoded
---@field partitions jobq.Partitions
---@field statuses (string|false)[]
---@field refusals table<integer, {message: string, code: string}> why single jobs were refused
---@field unconfirmed? string why some jobs are not on the replicas that were asked for
---@field halted? boolean
---@field recover_by? number the deadline for schema recoveries, while no slice has been accepted between them
---@field on_refusal "stop"|"continue" what the refusal of one job means for the rest
---@field message? string of the first refusal
---@field code? string
local Bulk = {}
Bulk.__index = Bulk

---@return jobq.Backlog[]
function Bulk:backlogs()
  local partitions = self.partitions
  local backlogs = {}
  local by_partition = {}
  if not partitions.list[2] and next(self.statuses) == nil then
    return { { partition = partitions.list[1], encoded_jobs = self.encoded_jobs, first = 1 } }
  end
  for i, id in ipairs(self.ids) do
    local partition = self.statuses[i] == nil and partitions:of_new_job(id, self.encoded_jobs[i])
    if partition and not by_partition[partition] then
      by_partition[partition] = { partition = partition, encoded_jobs = {}, indexes = {}, first = 1 }
      backlogs[#backlogs + 1] = by_partition[partition]
    end
    if partition then
      table.insert(by_partition[partition].encoded_jobs, self.encoded_jobs[i])
      table.insert(by_partition[partition].indexes, i)
    end
  end
  return backlogs
end

---@param message? string
---@param code? string
function Bulk:refuse(message, code)
  self.halted = self.halted or self.on_refusal == "stop"
  if not self.code or code == "unknown" then
    self.message = message
    self.code = code
  end
end

--- Notes a failure after which nothing more is sent.
---@param message? string
---@param code? string
function Bulk:halt(message, code)
  if self.on_refusal == "continue" and self.code ~= "unknown" then -- This failure decides what becomes of the rest.
    self.code = nil
  end
  self:refuse(message, code)
  self.halted = true
end

---@param backlog jobq.Backlog
---@param letters string
function Bulk:record(backlog, letters)
  local statuses = self.statuses
  local indexes = backlog.indexes
  local first = backlog.first
  for position, id in pairs(status.other_ids(letters)) do
    self.ids[indexes and indexes[first + position - 1] or first + position - 1] = id
  end
  for i = first, backlog.last do
    local index = indexes and indexes[i] or i
    statuses[index] = letters == "" and "queued" or status.ACCEPTED[status.letter(letters, i - first + 1)] or false
    if not statuses[index] then
      local message, code = status.refusal(status.letter(letters, i - first + 1), self.ids[index], self.partitions.name)
      self.refusals[index] = { message = message, code = code }
      self:refuse(("job %d: %s"):format(index, message), code)
    end
  end
  backlog.first = backlog.last + 1
end

--- One backlog for each node, in the order of their names: a caller that holds a connection to one node while it waits
--- for the pool of another then cannot deadlock with a second caller.
---@param backlogs jobq.Backlog[]
---@return jobq.Backlog[]
function Bulk:choose(backlogs)
  local by_node, chosen = {}, {}
  for _, backlog in ipairs(backlogs) do
    local node = self.partitions.router:owner(backlog.partition.slot)
    if backlog.encoded_jobs[backlog.first] and not by_node[node] then
      by_node[node] = backlog
      chosen[#chosen + 1] = node
    end
  end
  table.sort(chosen)
  for i, node in ipairs(chosen) do
    chosen[i] = by_node[node]
  end
  return chosen
end

--- Waits for the answer to a backlog's slice.
---@param backlog jobq.Backlog
---@return jobq.Mismatch?
function Bulk:settle(backlog)
  local request = backlog.pending.request
  local replies, message, code = self.partitions.router:finish(backlog.pending)
  if self.unanswered then
    local is_in_doubt = code == "unknown" or backlog.is_resent and not replies and code ~= "schema"
    self.unanswered[backlog.partition] = is_in_doubt and { request, backlog.last - backlog.first + 1 } or nil
  end
  if replies and request.release then
    self.partitions.router:call(request.release)
  end
  if replies then
    self.recover_by = nil
    self:record(backlog, replies[1])
    if replies.unconfirmed then
      self.unconfirmed = replies.unconfirmed
      self:refuse(replies.unconfirmed, "unconfirmed")
    end
    return nil
  elseif code == "schema" then
    backlog.next = nil
    return { partitions = self.partitions, partition = backlog.partition, refusal = message }
  elseif code == "unknown" then
    for i = backlog.first, backlog.last do
      self.statuses[backlog.indexes and backlog.indexes[i] or i] = "unknown"
    end
  end
  self:halt(message, code)
end

---@param backlog jobq.Backlog
---@param first integer
---@return [jobq.Request, integer]
function Bulk:slice(backlog, first)
  local partition = backlog.partition
  if self.unanswered then
    return { partition:lasting_slice(backlog.encoded_jobs, first) }
  end
  return { partition:slice(backlog.encoded_jobs, first, self.entry) }
end

---@param backlogs jobq.Backlog[]
---@return jobq.Mismatch[]
function Bulk:send_slices(backlogs)
  for _, backlog in ipairs(backlogs) do
    local earlier = self.unanswered and self.unanswered[backlog.partition]
    local slice = earlier or backlog.next or self:slice(backlog, backlog.first)
    backlog.is_resent = earlier ~= nil
    backlog.pending = self.partitions.router:begin(slice[1])
    backlog.last = slice[2]
  end
  for _, backlog in ipairs(backlogs) do -- The next slices are made while Redis works on these.
    backlog.next = nil
    if backlog.encoded_jobs[backlog.last + 1] then
      backlog.next = self:slice(backlog, backlog.last + 1)
    end
  end
  if self.meanwhile then
    self.meanwhile()
  end
  local mismatches = {}
  for _, backlog in ipairs(backlogs) do
    local mismatch = self:settle(backlog)
    if mismatch then
      mismatches[#mismatches + 1] = mismatch
    end
  end
  return mismatches
end

---@param mismatches jobq.Mismatch[]
function Bulk:recover(mismatches)
  for _, mismatch in ipairs(mismatches) do
    self.recover_by = self.recover_by or self.partitions.router:deadline()
    local ok, message, code = schema.recover(mismatch, "write", self.recover_by)
    if not ok then
      return self:halt(message, code)
    end
  end
end

function Bulk:refuse_misplaced()
  if not core.has_brace(self.encoded_jobs) then
    return
  end
  for i, id in ipairs(self.ids) do
    local message, code = hash_tags.job_refusal(self.partitions, id, core.job_group(self.encoded_jobs[i]))
    if message then
      self.statuses[i] = false
      self.refusals[i] = code == "invalid" and { message = message, code = code } or nil
      self:refuse(("job %d: %s"):format(i, message), code)
      self.halted = self.halted or code ~= "invalid"
    end
    if self.halted then
      return
    end
  end
end

---@param partitions jobq.Partitions
---@param jobs jobq.Encoded a job that gets another id has it put in `ids`
---@param on_refusal "stop"|"continue"
---@return (string|false)[] statuses
---@return string? message
---@return string? code
---@return table<integer, {message: string, code: string}> refusals
---@return string? unconfirmed
return function(partitions, jobs, on_refusal)
  local bulk = setmetatable({
    partitions = partitions,
    ids = jobs.ids,
    encoded_jobs = jobs.encoded_jobs,
    entry = jobs.entry,
    meanwhile = jobs.meanwhile,
    unanswered = jobs.unanswered,
    statuses = {},
    refusals = {},
    on_refusal = on_refusal,
  }, Bulk)
  bulk:refuse_misplaced()
  local assumed, backlogs
  while not bulk.halted do
    if assumed ~= partitions.list then
      assumed = partitions.list
      backlogs = bulk:backlogs()
    end
    local chosen = bulk:choose(backlogs)
    if not chosen[1] then
      break
    end
    bulk:recover(bulk:send_slices(chosen))
  end
  if bulk.halted then
    for i = 1, #jobs.ids do
      bulk.statuses[i] = bulk.statuses[i] or false
    end
  end
  return bulk.statuses, bulk.message, bulk.code, bulk.refusals, bulk.unconfirmed
end
