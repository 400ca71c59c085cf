-- Sends many encoded jobs. Each partition has one slice on its way at a time, which keeps the order whatever has to
-- be sent again, and the slices for different nodes go side by side.
local core = require("jobq.core")
local status = require("jobq.storage.status")

local AHEAD = 4 -- jobs that the core encodes in the time that Redis takes to store one

--- The unsent jobs of one partition.
---@class jobq.Lane
---@field partition jobq.Partition
---@field wires string[]
---@field indexes? integer[] of the jobs in the caller's list, unless they are the same
---@field first integer
---@field last? integer of the slice on its way
---@field flight? jobq.Flight
---@field next? [jobq.Request, integer] the slice after that, and its last job

---@class jobq.Encoded
---@field ids string[]
---@field wires string[]
---@field encode? fun(last?: integer) adds the jobs that are still missing, or those up to `last`

---@class jobq.Bulk: jobq.Encoded
---@field partitions jobq.Partitions
---@field statuses (string|false)[]
---@field halted? boolean
---@field persist? boolean one job's refusal does not halt the rest
---@field message? string of the first refusal
---@field code? string
local Bulk = {}
Bulk.__index = Bulk

function Bulk:encode_rest()
  if self.encode then
    self.encode()
    self.encode = nil
  end
end

---@return jobq.Lane[]
function Bulk:lanes()
  local partitions, lanes, by_partition = self.partitions, {}, {}
  if not partitions.list[2] and next(self.statuses) == nil then
    return { { partition = partitions.list[1], wires = self.wires, first = 1 } }
  end
  self:encode_rest()
  for i, id in ipairs(self.ids) do
    local partition = self.statuses[i] == nil and partitions:of(id)
    if partition and not by_partition[partition] then
      by_partition[partition] = { partition = partition, wires = {}, indexes = {}, first = 1 }
      lanes[#lanes + 1] = by_partition[partition]
    end
    if partition then
      table.insert(by_partition[partition].wires, self.wires[i])
      table.insert(by_partition[partition].indexes, i)
    end
  end
  return lanes
end

---@param message? string
---@param code? string
---@param halt boolean
function Bulk:refuse(message, code, halt)
  self.halted = self.halted or halt
  if not self.code or code == "unknown" then
    self.message, self.code = message, code
  end
end

---@param lane jobq.Lane
---@param letters string
function Bulk:record(lane, letters)
  local statuses, indexes, first = self.statuses, lane.indexes, lane.first
  for i = first, lane.last do
    local index = indexes and indexes[i] or i
    statuses[index] = letters == "" and "queued" or status.ACCEPTED[status.letter(letters, i - first + 1)] or false
    if not statuses[index] then
      local message, code = status.refusal(status.letter(letters, i - first + 1), self.ids[index], self.partitions.name)
      self:refuse(("job %d: %s"):format(index, message), code, not self.persist)
    end
  end
  lane.first = lane.last + 1
end

--- One lane for each node, in the order of their names: a caller that holds a connection to one node while it waits
--- for the pool of another then cannot deadlock with a second caller.
---@param lanes jobq.Lane[]
---@return jobq.Lane[]
function Bulk:choose(lanes)
  local by_node, chosen = {}, {}
  for _, lane in ipairs(lanes) do
    local node = self.partitions.router:owner(lane.partition.slot)
    if lane.wires[lane.first] and not by_node[node] then
      by_node[node], chosen[#chosen + 1] = lane, node
    end
  end
  table.sort(chosen)
  for i, node in ipairs(chosen) do
    chosen[i] = by_node[node]
  end
  return chosen
end

--- Makes a lane's next slice while Redis works on this one.
---@param lane jobq.Lane
function Bulk:prepare(lane)
  if self.encode then
    self.encode(lane.last + math.min(AHEAD * lane.last, core.SLICE_JOBS))
  end
  lane.next = lane.wires[lane.last + 1] and { lane.partition:slice(lane.wires, lane.last + 1) }
end

---@param lanes jobq.Lane[]
---@return jobq.Partition? misshapen
function Bulk:round(lanes)
  local router, misshapen = self.partitions.router, nil
  for _, lane in ipairs(lanes) do
    local slice = lane.next or { lane.partition:slice(lane.wires, lane.first) }
    lane.flight, lane.last = router:begin(slice[1]), slice[2]
  end
  for _, lane in ipairs(lanes) do
    self:prepare(lane)
  end
  for _, lane in ipairs(lanes) do
    local replies, message, code = router:finish(lane.flight)
    if replies then
      self:record(lane, replies[1])
      message, code = replies.unconfirmed, replies.unconfirmed and "unconfirmed"
    end
    for i = lane.first, code == "unknown" and lane.last or 0 do
      self.statuses[lane.indexes and lane.indexes[i] or i] = "unknown"
    end
    if code == "shape" then
      misshapen = lane.partition
    elseif code then
      self:refuse(message, code, not (replies and self.persist))
    end
  end
  return misshapen
end

---@param partitions jobq.Partitions
---@param jobs jobq.Encoded
---@param persist? boolean
---@return (string|false)[] statuses
---@return string? message
---@return string? code
return function(partitions, jobs, persist)
  local bulk = { partitions = partitions, ids = jobs.ids, wires = jobs.wires, statuses = {}, persist = persist }
  setmetatable(bulk, Bulk).encode = jobs.encode
  local lanes, reconcile_by = bulk:lanes(), nil
  while not bulk.halted do
    local chosen = bulk:choose(lanes)
    if not chosen[1] then
      break
    end
    local misshapen = bulk:round(chosen)
    reconcile_by = misshapen and (reconcile_by or partitions.router:deadline())
    if misshapen and reconcile_by then
      local ok, message, code = partitions:reconcile(misshapen, "write", reconcile_by)
      if not ok then
        bulk:refuse(message, code, true)
      end
      lanes = bulk:lanes()
    end
  end
  if bulk.halted then
    bulk:encode_rest()
    for i = 1, #jobs.ids do
      bulk.statuses[i] = bulk.statuses[i] or false
    end
  end
  return bulk.statuses, bulk.message, bulk.code
end
