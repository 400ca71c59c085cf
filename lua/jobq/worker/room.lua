-- How many jobs a worker asks for in one round trip: one for each free slot, and enough ahead of those that no slot
-- waits for Redis. A job needs two round trips, one for its id and one for its details, so with fast handlers one batch
-- runs while the second is read and the third is claimed.

local MAX_CLAIM = 1000
local BATCH_SECONDS = 0.026 -- A batch is this much work for the handlers, or a round trip's worth if that is more.
local REDIS_SECONDS = 20e-6 -- Redis spends about this long on a job of a batch.
local IDLE_SHARE = 0.1 -- One slot waits for a round trip that is shorter than this share of a batch.
local GROWTH = 4 -- A batch is at most this many times the jobs that were seen to finish.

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

--- Learns from the jobs of a queue that have finished.
---@param queue jobq.WorkerQueue
---@param jobs integer
---@param seconds number
function Room.learn(queue, jobs, seconds)
  local mean = math.max(seconds / jobs, 1e-7)
  queue.cost = queue.most_ahead > 0 and math.max((queue.cost + mean) / 2, mean) or mean
  queue.most_ahead = math.min(math.max(queue.most_ahead, GROWTH * jobs), MAX_CLAIM)
end

---@param slots integer
---@param round_trip number
---@param left number
---@return jobq.Room
function Room.new(slots, round_trip, left)
  local self = { slots = slots, round_trip = round_trip, free = slots, left = left, wants = {}, order = {} }
  self.batch_seconds = math.max(BATCH_SECONDS, 1.2 * round_trip)
  self.seconds, self.unstarted_seconds = self.batch_seconds * slots, 0
  return setmetatable(self, Room)
end

--- Takes note of unstarted jobs that are in hand.
---@param queue jobq.WorkerQueue
---@param jobs integer
function Room:hold(queue, jobs)
  self.free, self.left = self.free - jobs / queue.per_slot, self.left - jobs
  self.unstarted_seconds = self.unstarted_seconds + jobs * queue.cost
end

--- Returns about how much each job of a batch adds to the time until the last one starts. The batch waits for two
--- others.
---@param queue jobq.WorkerQueue
---@return number seconds
function Room:job_time(queue)
  return 3 * ((queue.most_ahead > 0 and queue.cost / self.slots or 0) + REDIS_SECONDS)
end

--- Returns how many jobs of a queue could start now. A batch handler takes many for one slot.
---@param queue jobq.WorkerQueue
---@return integer
function Room:need(queue)
  return math.max(math.floor(self.free * queue.per_slot + 0.5) - (queue.per_slot > 1 and queue.gathered or 0), 0)
end

--- Returns how many jobs of a queue there is room for.
---@param queue jobq.WorkerQueue
---@return integer
function Room:jobs(queue)
  local ahead = math.min(math.floor(self.seconds / queue.cost), queue.most_ahead)
  local trip = self.round_trip + ahead * REDIS_SECONDS
  -- One slot has two batches in hand when it plans, and leaving out a third costs it a round trip of idle time.
  local lead = self.slots > 1 and 2.5 * trip or math.min(trip / IDLE_SHARE * 2, 2.75 * self.batch_seconds)
  if self.unstarted_seconds / self.slots > lead or -self.free * queue.per_slot > 2 * queue.most_ahead then
    ahead = 0
  end
  return math.min(self:need(queue) + ahead, self.left, MAX_CLAIM)
end

--- Gives a source what room there is, and returns how much of it the source is expected to fill.
---@param source jobq.Source
---@param most number
---@return number
function Room:take(source, most)
  local queue = source.queue
  local offered = math.min(self:jobs(queue), most, source.read_failures > 0 and 1 or most)
  if offered <= 0 then
    return 0
  end
  local previous, free = self.order[#self.order], self:need(queue)
  local want = math.min(offered, source.ready > 0 and source.ready or offered)
  local need = math.min(want, free)
  -- The last source may fill all the room, in case more jobs have arrived there. The others get their known number.
  if previous then
    self.wants[previous] = self.expected
  end
  self.wants[source], self.expected = { want = offered, need = math.min(offered, free) }, { want = want, need = need }
  self.order[#self.order + 1] = source
  self.free, self.left = self.free - need / queue.per_slot, self.left - want
  local has_batch = want - need >= math.min(queue.most_ahead, MAX_CLAIM - need)
  self.seconds = has_batch and 0 or math.max(self.seconds - (want - need) * queue.cost, 0)
  return want
end

return Room
