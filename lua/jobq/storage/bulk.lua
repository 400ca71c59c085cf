-- Sends many encoded jobs. Each partition has one unanswered slice at a time, so a retry cannot reorder its jobs.
-- Slices for different nodes are sent side by side.
local Partitions = require("jobq.storage.partitions")
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local status = require("jobq.storage.status")

--- The unsent jobs of one partition.
---@class jobq.Backlog
---@field partition jobq.Partition
---@field encoded_jobs string[]
---@field indexes? integer[] of the jobs in the caller's list, unless they are the same
---@field first integer
---@field last? integer of the unanswered slice
---@field pending? jobq.Pending
---@field next? [jobq.Request, integer] the slice after that, and its last job

---@class jobq.Encoded
---@field ids string[]
---@field encoded_jobs string[]

---@class jobq.Bulk: jobq.Encoded
---@field partitions jobq.Partitions
---@field statuses (string|false)[]
---@field halted? boolean
---@field feature? string one that a slice needs, and the queue does not have
---@field on_refusal "stop"|"continue" what the refusal of one job means for the rest
---@field message? string of the first refusal
---@field code? string
local Bulk = {}
Bulk.__index = Bulk

---@return jobq.Backlog[]
function Bulk:backlogs()
  local partitions, backlogs, by_partition = self.partitions, {}, {}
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
    self.message, self.code = message, code
  end
end

---@param backlog jobq.Backlog
---@param letters string
function Bulk:record(backlog, letters)
  local statuses, indexes, first = self.statuses, backlog.indexes, backlog.first
  for i = first, backlog.last do
    local index = indexes and indexes[i] or i
    statuses[index] = letters == "" and "queued" or status.ACCEPTED[status.letter(letters, i - first + 1)] or false
    if not statuses[index] then
      local message, code = status.refusal(status.letter(letters, i - first + 1), self.ids[index], self.partitions.name)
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
      by_node[node], chosen[#chosen + 1] = backlog, node
    end
  end
  table.sort(chosen)
  for i, node in ipairs(chosen) do
    chosen[i] = by_node[node]
  end
  return chosen
end

---@param backlogs jobq.Backlog[]
---@return jobq.Partition? mismatched one whose schema was not the assumed one
function Bulk:send_slices(backlogs)
  local router, mismatched = self.partitions.router, nil
  for _, backlog in ipairs(backlogs) do
    local slice = backlog.next or { backlog.partition:slice(backlog.encoded_jobs, backlog.first) }
    backlog.pending, backlog.last = router:begin(slice[1]), slice[2]
  end
  for _, backlog in ipairs(backlogs) do -- make the next slices while Redis works on these
    backlog.next = backlog.encoded_jobs[backlog.last + 1]
      and { backlog.partition:slice(backlog.encoded_jobs, backlog.last + 1) }
  end
  for _, backlog in ipairs(backlogs) do
    local replies, message, code = router:finish(backlog.pending)
    if replies then
      self:record(backlog, replies[1])
      message, code = replies.unconfirmed, replies.unconfirmed and "unconfirmed"
    end
    for i = backlog.first, code == "unknown" and backlog.last or 0 do
      self.statuses[backlog.indexes and backlog.indexes[i] or i] = "unknown"
    end
    if code == "schema" then
      mismatched = backlog.partition
    elseif code == "feature" then
      self.feature = Partitions.needed_feature(message --[[@as string]])
    elseif code then
      self:refuse(message, code)
      self.halted = self.halted or not replies
    end
  end
  return mismatched
end

--- Sends the remaining jobs one by one, so that only those which need a feature that cannot be had are refused.
function Bulk:send_singly()
  local partitions = self.partitions
  for i, id in ipairs(self.ids) do
    if self.statuses[i] == nil then
      local partition = partitions:of_new_job(id, self.encoded_jobs[i])
      local letters, _, code = partitions.router:call((partition:slice({ self.encoded_jobs[i] }, 1)))
      self.statuses[i] = letters and status.ACCEPTED[status.letter(letters, 1)] or code == "unknown" and code
      if code and code ~= "feature" then
        return
      end
    end
  end
end

function Bulk:refuse_misplaced()
  for i, id in ipairs(core.has_brace(self.encoded_jobs) and self.ids or {}) do
    local message, code = hash_tags.job_refusal(self.partitions, id, core.job_group(self.encoded_jobs[i]))
    if message then
      self.statuses[i] = false
      self:refuse(("job %d: %s"):format(i, message), code)
      self.halted = self.halted or code ~= "invalid"
    end
    if self.halted then
      return
    end
  end
end

function Bulk:raise()
  local ok, message, code = self.partitions:raise(self.feature)
  if not ok then
    self:refuse(message, code)
    if code == "conflict" and not self.halted then
      self:send_singly()
    end
    self.halted = true
  end
  self.feature = nil
end

---@param partitions jobq.Partitions
---@param jobs jobq.Encoded
---@param on_refusal "stop"|"continue"
---@return (string|false)[] statuses
---@return string? message
---@return string? code
return function(partitions, jobs, on_refusal)
  local bulk = { partitions = partitions, ids = jobs.ids, encoded_jobs = jobs.encoded_jobs, statuses = {} }
  setmetatable(bulk, Bulk).on_refusal = on_refusal
  bulk:refuse_misplaced()
  local backlogs, reconcile_by = bulk:backlogs(), nil
  while not bulk.halted do
    local chosen = bulk:choose(backlogs)
    if not chosen[1] then
      break
    end
    local mismatched = bulk:send_slices(chosen)
    reconcile_by = mismatched and (reconcile_by or partitions.router:deadline())
    if mismatched and reconcile_by then
      local ok, message, code = partitions:reconcile(mismatched, "write", reconcile_by)
      if not ok then
        bulk:refuse(message, code)
        bulk.halted = true
      end
      backlogs = bulk:backlogs()
    elseif bulk.feature then
      bulk:raise()
      backlogs = bulk:backlogs()
    end
  end
  if bulk.halted then
    for i = 1, #jobs.ids do
      bulk.statuses[i] = bulk.statuses[i] or false
    end
  end
  return bulk.statuses, bulk.message, bulk.code
end
