-- A worker's lease on one partition: it makes the calls of src/scripts/sync.lua there, and knows when the next is due.
-- The worker's thread and the renewer each have their own.
local core = require("jobq.core")

local FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1
local IDLE_STEPS = 20 -- An idle worker makes about this many steps a second, however many partitions it has.

--- What all of a worker's lease clients have in common.
---@class jobq.Identity
---@field worker string
---@field lease number
---@field partitions integer how many it serves

---@class jobq.LeaseClient
---@field number integer of the partition among the worker's
---@field partition jobq.Partition
---@field partitions? jobq.Partitions of its queue, in the renewer
---@field claims table the core's
---@field identity jobq.Identity
---@field interval number the longest time between two steps
---@field due number when to step next
---@field failing_since? number
---@field failed_at number
---@field throttled_until? number the partition has yet to be told
local LeaseClient = { CANCEL_INTERVAL = 0.2 } -- While a job runs, a step looks for its cancel this often.
LeaseClient.__index = LeaseClient

---@param number integer
---@param partition jobq.Partition
---@param claims table
---@param identity jobq.Identity
---@return jobq.LeaseClient
function LeaseClient.new(number, partition, claims, identity)
  local self = { number = number, partition = partition, claims = claims, identity = identity, due = 0 }
  self.interval = math.min(identity.lease / 4, math.max(identity.partitions / IDLE_STEPS, 1), 5)
  self.failed_at = -math.huge
  return setmetatable(self, LeaseClient)
end

---@class jobq.Step: jobq.BatchedRequest
---@field fields jobq.SyncRequest
---@field throttled_until? number

---@param fields table what this step asks for, of a jobq.SyncRequest; the lease's own fields are added
---@return jobq.Step
function LeaseClient:step(fields)
  local identity = self.identity
  local report = self.claims:report(self.number, fields.leaving)
  fields.worker, fields.lease = identity.worker, math.ceil(identity.lease * 1000)
  fields.interval = math.ceil(self.interval * 1000)
  -- A worker that was cut off cannot tell whether the others were too, until they have had a lease to come back in.
  fields.may_recover = core.now() - self.failed_at > identity.lease or nil
  fields.throttle = self.throttled_until and math.ceil((self.throttled_until - core.now()) * 1000)
  fields.number = fields.want and self.claims:issue(self.number)
  local step = self.partition:request("sync", { core.pack(fields, "step"), report }) --[[@as jobq.Step]]
  step.fields, step.throttled_until = fields, self.throttled_until
  return step
end

---@param step jobq.Step one that has its reply
---@return jobq.SyncReply
function LeaseClient:succeed(step)
  local reply = core.unpack(step.replies[1])
  self.failing_since, self.due = nil, core.now() + math.min(reply.wait / 1e6, self.interval)
  self.throttled_until = self.throttled_until ~= step.throttled_until and self.throttled_until or nil
  self.claims:confirm(self.number, reply.results, self.due)
  return reply
end

--- The pause grows with the time that it has been failing for.
function LeaseClient:fail()
  local now = core.now()
  self.failed_at, self.failing_since = now, self.failing_since or now
  self.due = now + math.min(FIRST_PAUSE + (now - self.failing_since) / 2, LONGEST_PAUSE, self.identity.lease / 10)
end

return LeaseClient
