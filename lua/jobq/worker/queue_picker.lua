-- Where a worker fetches next: queues in strict order or by weight, and a queue's partitions in turn.

--- One of a worker's queues.
---@class jobq.WorkerQueue
---@field name string
---@field partitions jobq.Partitions
---@field rank integer its place in a strict order
---@field weight? number
---@field sources jobq.Source[]
---@field last integer the position of the source that was fetched from last
---@field served number jobs fetched, divided by the weight
---@field cost number seconds that one of its jobs takes
---@field per_slot integer jobs that one call of a handler took last time
---@field gathered integer jobs that the last batch has so far
---@field most_ahead integer how many of its jobs may be fetched ahead at once

---@class jobq.QueuePicker
---@field queues jobq.WorkerQueue[]
---@field floor number the least `served` among the queues that had jobs last time
local QueuePicker = {}
QueuePicker.__index = QueuePicker

---@param queues jobq.WorkerQueue[]
---@return jobq.QueuePicker
function QueuePicker.new(queues)
  return setmetatable({ queues = queues, floor = 0 }, QueuePicker)
end

---@param a jobq.WorkerQueue
---@param b jobq.WorkerQueue
---@return boolean
local function is_less_served(a, b)
  return a.served < b.served or a.served == b.served and a.rank < b.rank
end

--- Returns the queues with a source that passes the test, in the order in which they are to be served.
---@param test fun(source: jobq.Source): any
---@return jobq.WorkerQueue[]
function QueuePicker:order(test)
  local found = {}
  for _, queue in ipairs(self.queues) do
    for _, source in ipairs(queue.sources) do
      if test(source) then
        found[#found + 1] = queue
        queue.served = math.max(queue.served, self.floor) -- An idle queue saves up no credit.
        break
      end
    end
  end
  if found[1] and found[1].weight then
    table.sort(found, is_less_served)
    self.floor = found[1].served
  end
  return found
end

--- Returns the `served` that weighted queues reach if they share so many jobs.
---@param queues jobq.WorkerQueue[]
---@param jobs number
---@return number
local function level(queues, jobs)
  local weights = 0
  for _, queue in ipairs(queues) do
    if weights > 0 and queue.served >= jobs / weights then
      break
    end
    jobs, weights = jobs + queue.weight * queue.served, weights + queue.weight
  end
  return jobs / weights
end

--- Offers the room that a worker has to the sources that pass the test, the most deserving first.
---@param test fun(source: jobq.Source): any
---@param room jobq.Room
---@return boolean found whether any passed
function QueuePicker:pick(test, room)
  local queues = self:order(test)
  local target = queues[2] and queues[1].weight and level(queues, room:jobs(queues[1]))
  for _, queue in ipairs(queues) do
    if room:jobs(queue) <= 0 then -- Its jobs need a free slot, which fetching ahead for later queues would deny it.
      break
    end
    local share, count = target and math.ceil((target - queue.served) * queue.weight) or math.huge, #queue.sources
    for position = queue.last, queue.last + count - 1 do
      local source = queue.sources[position % count + 1]
      local taken = test(source) and room:take(source, share) or 0
      share, queue.last = share - taken, taken > 0 and position % count + 1 or queue.last
    end
  end
  return queues[1] ~= nil
end

---@param queue jobq.WorkerQueue
---@param jobs integer that were fetched
function QueuePicker.record(queue, jobs)
  queue.served = queue.served + (queue.weight and jobs / queue.weight or 0)
end

return QueuePicker
