-- How many jobs a worker asks for in one round trip: one for each free slot, and enough ahead of those that no slot
-- waits for Redis. A large claim needs two round trips, one for its ids and one for its details, so with fast handlers
-- one batch runs while the second is read and the third is claimed. A small claim comes with its details. The limits
-- here are on the work in hand, so such a claim only starts sooner.
local MAX_CLAIM = require("jobq.worker.worker_queue").MAX_CLAIM

local BATCH_SECONDS = 0.026 -- A batch is this much work for the handlers, or a round trip's worth if that is more.
local REDIS_SECONDS = 20e-6 -- Redis spends about this long on a job of a batch.
local IDLE_SHARE = 0.1 -- One slot waits for a round trip that is shorter than this share of a batch.

---@class jobq.Room
---@field slots integer
---@field round_trip number seconds
---@field free number slots that no job is in hand for
---@field left number jobs that `max_jobs` still allows
---@field batch_seconds number
---@field seconds number of work that may still be fetched ahead
---@field unstarted_seconds number of work in hand
---@field wants table<jobq.Source, {want: integer, need: integer}>
---@field expected {want: integer, need: integer} of the last source
---@field order jobq.Source[] those of `wants`
local Room = {}
Room.__index = Room

---@param slots integer
---@param busy integer of those slots, how many are in use or promised to a batch
---@param round_trip number
---@param left number
---@return jobq.Room
function Room.new(slots, busy, round_trip, left)
  local batch_seconds = math.max(BATCH_SECONDS, 1.2 * round_trip)
  return setmetatable({
    slots = slots,
    round_trip = round_trip,
    free = slots - busy,
    left = left,
    batch_seconds = batch_seconds,
    seconds = batch_seconds * slots,
    unstarted_seconds = 0,
    wants = {},
    order = {},
  }, Room)
end

--- Takes note of unstarted jobs that are in hand.
---@param queue jobq.WorkerQueue
---@param jobs integer
function Room:hold(queue, jobs)
  self.free = self.free - jobs / queue.per_slot
  self.left = self.left - jobs
  self.unstarted_seconds = self.unstarted_seconds + jobs * queue.cost
end

--- Gives back the room of held jobs that wait for those of an earlier queue. They still count towards `max_jobs`.
---@param queue jobq.WorkerQueue
---@param jobs integer
function Room:set_aside(queue, jobs)
  self:hold(queue, -jobs)
  self.left = self.left - jobs
end

--- Tells whether one more job could start at once.
---@return boolean
function Room:has_free_slot()
  return self.free > 0 and self.left > 0
end

--- Returns about how much each job of a batch adds to the time until the last one starts. The batch waits for two
--- others at most.
---@param queue jobq.WorkerQueue
---@return number seconds
function Room:job_time(queue)
  local handler_seconds = queue.most_ahead > 0 and queue.cost / self.slots or 0
  return 3 * (handler_seconds + REDIS_SECONDS)
end

--- Returns how many jobs of a queue could start now. A batch handler takes many for one slot.
---@param queue jobq.WorkerQueue
---@return integer
function Room:need(queue)
  local gathered = queue.per_slot > 1 and queue.gathered or 0
  return math.max(math.floor(self.free * queue.per_slot + 0.5) - gathered, 0)
end

--- Returns how many jobs of a queue may be fetched beyond those that could start now.
---@param queue jobq.WorkerQueue
---@return integer
function Room:ahead(queue)
  local jobs = math.min(math.floor(self.seconds / queue.cost), queue.most_ahead)
  local trip = self.round_trip + jobs * REDIS_SECONDS
  local enough_seconds = 2.5 * trip
  if self.slots == 1 then
    -- One slot has two batches in hand when it plans, and leaving out a third costs it a round trip of idle time.
    enough_seconds = math.min(trip / IDLE_SHARE * 2, 2.75 * self.batch_seconds)
  end
  local without_a_slot = -self.free * queue.per_slot
  if self.unstarted_seconds / self.slots > enough_seconds or without_a_slot > 2 * queue.most_ahead then
    return 0
  end
  return jobs
end

--- Returns how many jobs of a queue there is room for.
---@param queue jobq.WorkerQueue
---@return integer
function Room:jobs(queue)
  return math.min(self:need(queue) + self:ahead(queue), self.left, MAX_CLAIM)
end

--- Gives a source what room there is, and returns how much of it the source is expected to fill.
---@param source jobq.Source
---@param most number
---@return number
function Room:take(source, most)
  local queue = source.queue
  local offered = math.min(self:jobs(queue), most)
  if source.read_failures > 0 then
    offered = math.min(offered, 1)
  end
  if offered <= 0 then
    return 0
  end
  local could_start = self:need(queue)
  local want = source.ready > 0 and math.min(offered, source.ready) or offered
  local need = math.min(want, could_start)

  -- The last source may fill all the room, in case more jobs have arrived there. The others get their known number.
  local previous = self.order[#self.order]
  if previous then
    self.wants[previous] = self.expected
  end
  self.wants[source] = { want = offered, need = math.min(offered, could_start) }
  self.expected = { want = want, need = need }
  table.insert(self.order, source)

  self.free = self.free - need / queue.per_slot
  self.left = self.left - want
  local ahead = want - need
  if ahead >= math.min(queue.most_ahead, MAX_CLAIM - need) then
    self.seconds = 0
  else
    self.seconds = math.max(self.seconds - ahead * queue.cost, 0)
  end
  return want
end

return Room
