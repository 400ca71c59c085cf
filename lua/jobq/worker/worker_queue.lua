-- One of a worker's queues, and what the worker has learned of its jobs.
local core = require("jobq.core")

local GROWTH = 4 -- A fetch ahead is at most this many times the jobs that were seen to finish.

---@class jobq.WorkerQueue
---@field name string
---@field partitions jobq.Partitions
---@field rank integer its place in a strict order
---@field weight? number
---@field sources jobq.Source[]
---@field cost number seconds that one of its jobs takes
---@field most_ahead integer how many of its jobs may be fetched ahead at once
---@field slow_until? number
---@field per_slot integer jobs that one call of a handler took last time
---@field run_length number the most consecutive jobs of an ordered group to ask for
---@field taken integer of such jobs since the last ask, those that could start
---@field returned integer and those that had to go back
---@field gathered integer jobs that the last batch has so far
local WorkerQueue = { MAX_CLAIM = 1000 }
WorkerQueue.__index = WorkerQueue

---@param partitions jobq.Partitions
---@param rank integer
---@param weight? number
---@return jobq.WorkerQueue
function WorkerQueue.new(partitions, rank, weight)
  return setmetatable({
    name = partitions.name,
    partitions = partitions,
    rank = rank,
    weight = weight,
    sources = {},
    cost = 1,
    most_ahead = 0,
    per_slot = 1,
    gathered = 0,
    run_length = math.huge,
    taken = 0,
    returned = 0,
  }, WorkerQueue)
end

---@param source jobq.Source
function WorkerQueue:add_source(source)
  table.insert(self.sources, source)
end

--- Learns from jobs that have finished. The cost rises at once and falls by halves.
---@param jobs integer
---@param seconds number
function WorkerQueue:learn(jobs, seconds)
  local mean = math.max(seconds / jobs, 1e-7)
  if self.most_ahead > 0 then
    self.cost = math.max((self.cost + mean) / 2, mean)
  else
    self.cost = mean
  end
  if not (self.slow_until and core.now() < self.slow_until) then
    self.most_ahead = math.min(math.max(self.most_ahead, GROWTH * jobs), WorkerQueue.MAX_CLAIM)
  end
end

--- No job is fetched ahead until the worker has seen how long the next ones take.
---@param seconds? number nor within this time
function WorkerQueue:slow_down(seconds)
  self.most_ahead = 0
  self.slow_until = seconds and core.now() + seconds or self.slow_until
end

---@param jobs integer that the handler of the latest job takes in one call
function WorkerQueue:set_per_slot(jobs)
  self.per_slot = jobs
end

---@param is_taken boolean whether a job of an ordered group could start, or had to go back
function WorkerQueue:note_run(is_taken)
  local count = is_taken and "taken" or "returned"
  self[count] = self[count] + 1
end

--- Returns how many consecutive jobs of an ordered group to ask for. Only those with one name share a batch, so where
--- names alternate, a long run would mostly go back. The length then shrinks to what was of use, and else doubles.
---@return integer
function WorkerQueue:next_run_length()
  local length = math.min(self.run_length, self.per_slot)
  if self.returned > self.taken then
    self.run_length = math.ceil(length * self.taken / (self.taken + self.returned))
  elseif self.taken > 0 and self.returned == 0 then
    self.run_length = 2 * length
  end
  self.taken = 0
  self.returned = 0
  return math.max(math.min(self.run_length, self.per_slot), 1)
end

---@param jobs integer
function WorkerQueue:set_gathered(jobs)
  self.gathered = jobs
end

--- Tells whether the queue turned out to have other partitions than the sources stand for.
---@return boolean
function WorkerQueue:is_repartitioned()
  return self.partitions.list[1] ~= self.sources[1].partition
end

return WorkerQueue
