-- Where a worker fetches next: queues in strict order or by weight, and a queue's partitions in turn.

--- How far one queue has been served.
---@class jobq.Turn
---@field queue jobq.WorkerQueue
---@field served number jobs fetched, divided by the weight
---@field last integer the position of the source that was fetched from last

---@class jobq.QueuePicker
---@field turns jobq.Turn[] by the queue's rank
---@field floor number the least `served` among the queues that had jobs last time
local QueuePicker = {}
QueuePicker.__index = QueuePicker

---@param queues jobq.WorkerQueue[]
---@return jobq.QueuePicker
function QueuePicker.new(queues)
  local turns = {}
  for rank, queue in ipairs(queues) do
    turns[rank] = { queue = queue, served = 0, last = 0 }
  end
  return setmetatable({ turns = turns, floor = 0 }, QueuePicker)
end

---@param a jobq.Turn
---@param b jobq.Turn
---@return boolean
local function is_less_served(a, b)
  if a.served ~= b.served then
    return a.served < b.served
  end
  return a.queue.rank < b.queue.rank
end

--- Returns the queues with a source that passes the test, in the order in which they are to be served.
---@param test fun(source: jobq.Source): any
---@return jobq.Turn[]
function QueuePicker:order(test)
  local found = {}
  for _, turn in ipairs(self.turns) do
    for _, source in ipairs(turn.queue.sources) do
      if test(source) then
        found[#found + 1] = turn
        turn.served = math.max(turn.served, self.floor) -- An idle queue saves up no credit.
        break
      end
    end
  end
  if found[1] and found[1].queue.weight then
    table.sort(found, is_less_served)
    self.floor = found[1].served
  end
  return found
end

--- Returns the `served` that weighted queues reach if they share so many jobs.
---@param turns jobq.Turn[] the least served first
---@param jobs number
---@return number
local function level(turns, jobs)
  local weights = 0
  for _, turn in ipairs(turns) do
    if weights > 0 and turn.served >= jobs / weights then
      break
    end
    jobs = jobs + turn.queue.weight * turn.served
    weights = weights + turn.queue.weight
  end
  return jobs / weights
end

--- Offers a queue's share of the room to its sources, beginning after the one that was fetched from last.
---@param turn jobq.Turn
---@param share number
---@param test fun(source: jobq.Source): any
---@param room jobq.Room
local function offer(turn, share, test, room)
  local sources = turn.queue.sources
  for offset = turn.last, turn.last + #sources - 1 do
    local position = offset % #sources + 1
    if test(sources[position]) then
      local taken = room:take(sources[position], share)
      if taken > 0 then
        share = share - taken
        turn.last = position
      end
    end
  end
end

--- Offers the room that a worker has to the sources that pass the test, the most deserving first.
---@param test fun(source: jobq.Source): any
---@param room jobq.Room
---@return boolean found whether any passed
function QueuePicker:pick(test, room)
  local turns = self:order(test)
  local target
  if turns[2] and turns[1].queue.weight then
    target = level(turns, room:jobs(turns[1].queue))
  end
  for _, turn in ipairs(turns) do
    if room:jobs(turn.queue) <= 0 then -- Its jobs need a free slot, which fetching ahead for later queues would take.
      break
    end
    local share = target and math.ceil((target - turn.served) * turn.queue.weight) or math.huge
    offer(turn, share, test, room)
  end
  return turns[1] ~= nil
end

---@param queue jobq.WorkerQueue
---@param jobs integer that were fetched
function QueuePicker:record(queue, jobs)
  if queue.weight then
    local turn = self.turns[queue.rank]
    turn.served = turn.served + jobs / queue.weight
  end
end

return QueuePicker
