-- One of a worker's queues, and what the worker has learned of its jobs.

local GROWTH = 4 -- A fetch ahead is at most this many times the jobs that were seen to finish.

---@class jobq.WorkerQueue
---@field name string
---@field partitions jobq.Partitions
---@field rank integer its place in a strict order
---@field weight? number
---@field sources jobq.Source[]
---@field cost number seconds that one of its jobs takes
---@field most_ahead integer how many of its jobs may be fetched ahead at once
---@field per_slot integer jobs that one call of a handler took last time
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
  self.most_ahead = math.min(math.max(self.most_ahead, GROWTH * jobs), WorkerQueue.MAX_CLAIM)
end

--- No job is fetched ahead until the worker has seen how long the next ones take.
function WorkerQueue:slow_down()
  self.most_ahead = 0
end

---@param jobs integer that the handler of the latest job takes in one call
function WorkerQueue:set_per_slot(jobs)
  self.per_slot = jobs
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
