-- A worker's lease on one partition: it makes the syncs there, and knows when the next is due.
-- The worker's thread and the renewer each have their own.
local core = require("jobq.core")
local protocol = require("jobq.protocol.sync")

local FIRST_PAUSE = 0.02
local LONGEST_PAUSE = 1
local FRESH_SHARE = 0.02 -- A lease is not renewed again before this share of it has passed.
local IDLE_SYNCS = 20 -- An idle worker makes about this many syncs a second, however many partitions it has.

--- What all of a worker's lease clients have in common.
---@class jobq.Identity
---@field worker string
---@field lease number
---@field partitions integer how many it serves
---@field burst? boolean it ends when no job is left

---@class jobq.LeaseClient
---@field number integer of the partition among the worker's
---@field partition jobq.Partition
---@field claims table the core's
---@field identity jobq.Identity
---@field interval number the longest time between two syncs
---@field due number when to sync next
---@field failing_since? number
---@field failed_at number
---@field renewed_at number
---@field throttled_until? number the partition has yet to be told
local LeaseClient = { CANCEL_INTERVAL = 0.2 } -- While a job runs, a sync looks for its cancel this often.
LeaseClient.__index = LeaseClient

---@param number integer
---@param partition jobq.Partition
---@param claims table
---@param identity jobq.Identity
---@return jobq.LeaseClient
function LeaseClient.new(number, partition, claims, identity)
  return setmetatable({
    number = number,
    partition = partition,
    claims = claims,
    identity = identity,
    interval = math.min(identity.lease / 4, math.max(identity.partitions / IDLE_SYNCS, 1), 5),
    due = 0,
    failed_at = -math.huge,
    renewed_at = -math.huge,
  }, LeaseClient)
end

--- Brings the next sync forward, unless it is due by then anyway.
---@param time number
function LeaseClient:sync_by(time)
  self.due = math.min(self.due, time)
end

function LeaseClient:stop_syncing()
  self.due = math.huge
end

--- Has the next sync tell the partition to start nothing for a time.
---@param seconds number
function LeaseClient:throttle(seconds)
  self.throttled_until = math.max(self.throttled_until or 0, core.now() + seconds)
  self:sync_by(0)
end

---@class jobq.Sync: jobq.BatchedRequest
---@field fields jobq.SyncRequest|{number: integer} with the number of the claim that it asks for
---@field sent_at number
---@field remarks_number? integer
---@field throttled_until? number

---@param fields table what this sync asks for, of a jobq.SyncRequest; the lease's own fields are added
---@return jobq.Sync
function LeaseClient:sync(fields)
  local identity = self.identity
  local report, status, remarks, remarks_number = self.claims:report(self.number, fields.leaving)
  fields.worker = identity.worker
  fields.lease = math.ceil(identity.lease * 1000)
  fields.interval = math.ceil(self.interval * 1000)
  local now = core.now()
  fields.renews = now - self.renewed_at > identity.lease * FRESH_SHARE
  fields.awaits_returns = identity.burst or nil
  fields.asks_born = self.renewed_at == -math.huge or nil
  -- A worker that was cut off cannot tell whether the others were too, until they have had a lease to come back in.
  if now - self.failed_at > identity.lease then
    fields.may_recover = true
  end
  if self.throttled_until then
    fields.throttle = math.ceil((self.throttled_until - now) * 1000)
  end
  if fields.want then
    fields.number = self.claims:issue(self.number)
  end
  local values = core.pack(protocol.write_request(fields), "sync"):sub(2) -- A short list has a header of one byte.
  local number = core.pack(fields.number or false, "sync")
  local words = { values, number .. report, status or remarks and "" or nil, remarks }
  local sync = self.partition:request("sync", words) --[[@as jobq.Sync]]
  sync.remarks_number = remarks_number
  sync.fields = fields
  sync.sent_at = now
  sync.throttled_until = self.throttled_until
  return sync
end

---@param sync jobq.Sync one that has its reply
---@return jobq.SyncReply
function LeaseClient:succeed(sync)
  local reply = protocol.read_reply(core.unpack(sync.replies[1]))
  self.failing_since = nil
  if sync.fields.renews then
    self.renewed_at = sync.sent_at
  end
  self.due = core.now() + math.min(reply.wait / 1e6, self.interval)
  if self.throttled_until == sync.throttled_until then
    self.throttled_until = nil
  end
  self.claims:confirm(self.number, reply.results, self.due, sync.remarks_number)
  return reply
end

--- The pause grows with the time that it has been failing for.
function LeaseClient:fail()
  local now = core.now()
  self.failed_at = now
  self.failing_since = self.failing_since or now
  self.due = now + math.min(FIRST_PAUSE + (now - self.failing_since) / 2, LONGEST_PAUSE, self.identity.lease / 10)
end

return LeaseClient
