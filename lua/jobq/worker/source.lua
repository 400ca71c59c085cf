-- A partition as the worker's thread knows it: its lease, the claims that are held there, and what Redis last said.
local Claim = require("jobq.worker.claim")
local LeaseClient = require("jobq.worker.lease_client")
local core = require("jobq.core")
local events = require("jobq.worker.events")

local CAREFUL_SECONDS = 10 -- After a connection was lost during a read, reads are made in pieces for this long.

---@class jobq.Source: jobq.LeaseClient
---@field queue jobq.WorkerQueue
---@field held table<integer, jobq.Claim> by number
---@field claim_count integer
---@field ready number jobs that it is thought to have; math.huge if it has some, and their number is not known
---@field read_failures integer in a row
---@field careful_until? number
---@field born? string see jobq.SyncReply
---@field watch? string see jobq.SyncReply
---@field limited? boolean see jobq.SyncReply
---@field returning? any see jobq.SyncReply
---@field uses_limiters? boolean the partition has that feature
---@field shared? boolean as the lease there has it
---@field woken? number a Wakeup has heard from it, which promises this many jobs
---@field listening? boolean a Wakeup is waiting there
---@field node? jobq.Node of the last sync
---@field abandoned? boolean by a burst
local Source = setmetatable({}, LeaseClient)
Source.__index = Source

---@param number integer
---@param partition jobq.Partition
---@param claims table
---@param identity jobq.Identity
---@param queue jobq.WorkerQueue
---@return jobq.Source
function Source.new(number, partition, claims, identity, queue)
  local self = LeaseClient.new(number, partition, claims, identity) --[[@as jobq.Source]]
  self.queue = queue
  self.held = {}
  self.claim_count = 0
  self.ready = 0
  self.read_failures = 0
  return setmetatable(self, Source)
end

---@return boolean
function Source:has_jobs()
  return self.ready > 0 and not self.failing_since
end

---@return boolean
function Source:has_claims()
  return self.claim_count > 0
end

--- Tells whether the worker would miss a new job here unless it looked.
---@return boolean
function Source:needs_probe()
  return not (self.ready > 0 or self.listening or self.failing_since)
end

--- Tells whether a burst has nothing more to do here.
---@return boolean
function Source:is_drained()
  if self.abandoned then
    return true
  elseif self.failing_since or self.returning or self.woken or self:has_claims() then
    return false
  end
  return self.due > 0 and self.ready == 0
end

function Source:abandon()
  self.abandoned = true
  self:stop_syncing()
end

--- Called when a probe has found work.
function Source:expect_jobs()
  self.ready = math.huge
end

---@param listening boolean
function Source:set_listening(listening)
  self.listening = listening
  self.claims:swap_blocked(self.number, listening)
end

--- A wake-up is kept apart until `heed_wakeup`, or the reply to a sync that was sent before it would overwrite it.
---@param jobs number that it promises
function Source:wake(jobs)
  self.woken = math.max(self.woken or 0, jobs)
end

function Source:heed_wakeup()
  if self.woken then
    self.ready = math.max(self.ready, self.woken)
    self.woken = nil
    self:sync_by(0)
  end
end

--- Takes in the reply to a sync of the loop's.
---@param sync jobq.Sync
---@param sent_at number
---@return jobq.SyncReply reply
---@return jobq.Claim? claim the new one
function Source:take_reply(sync, sent_at)
  local fields = sync.fields
  local reply = self:succeed(sync)
  self.node = sync.node
  self.shared = fields.shared
  self.born = reply.born or self.born
  self.ready = reply.ready
  self.watch = reply.watch
  self.limited = reply.limited
  self.returning = reply.returning
  self.uses_limiters = reply.limiters ~= nil
  if not fields.want then
    return reply
  end
  local ids = reply.ids or {}
  if not self.claims:add(self.number, fields.number, #ids) then
    if ids[1] then -- The claim was abandoned in flight, so report it now.
      self:sync_by(0)
    end
    return reply
  end
  local claim = Claim.new(self, sync, ids, reply, sent_at)
  self.held[claim.number] = claim
  self.claim_count = self.claim_count + 1
  if claim.details then
    self:note_read()
  end
  return reply, claim
end

function Source:note_limiters()
  self.uses_limiters = true
end

function Source:note_read()
  self.read_failures = 0
end

---@param failure jobq.Failure
function Source:note_failed_read(failure)
  self.read_failures = self.read_failures + 1
  if failure.kind == "connection" then
    self.careful_until = core.now() + CAREFUL_SECONDS
  else
    self.careful_until = nil
  end
end

---@return boolean
function Source:needs_careful_read()
  return self.careful_until ~= nil and core.now() <= self.careful_until
end

--- Lets the queue learn from the jobs that have finished since the last call.
---@return boolean found whether any have
function Source:measure()
  if not self:has_claims() then
    return false
  end
  local jobs, seconds = self.claims:usage(self.number)
  if jobs > 0 then
    self.queue:learn(jobs, seconds)
  end
  return jobs > 0
end

--- Adds the events that Redis's results call for, and forgets the claims that are complete.
---@param log jobq.Log
---@param found jobq.Event[]
function Source:collect(log, found)
  while self:has_claims() do
    local number, results, complete = self.claims:collect(self.number)
    if not number then
      return
    end
    local claim = self.held[number]
    claim:take_events(results, found)
    if complete then
      events.warn_of_losses(log, claim, results)
      self.held[number] = nil
      self.claim_count = self.claim_count - 1
    end
  end
end

return Source
