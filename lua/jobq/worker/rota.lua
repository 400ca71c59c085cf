-- Which partition a worker serves next: queues in strict order or by weight, and a queue's partitions in turn.
local WEIGHTED_ROUND = 24 -- jobs, over which the weights hold

---@class jobq.Turn one queue
---@field name string
---@field partitions jobq.Partitions
---@field weight? number
---@field posts jobq.Desk[]
---@field last integer the post served last
---@field served number jobs run, divided by the weight
---@field context table for the runner

---@class jobq.Rota
---@field queues jobq.Turn[]
---@field total_weight number
---@field floor number `served` of the last queue chosen
local Rota = {}
Rota.__index = Rota

---@param queues jobq.Turn[]
---@return jobq.Rota
function Rota.new(queues)
  local total = 0
  for _, queue in ipairs(queues) do
    total, queue.last, queue.served = total + (queue.weight or 0), 0, 0
  end
  return setmetatable({ queues = queues, total_weight = total, floor = 0 }, Rota)
end

---@param queue jobq.Turn
---@param now number
---@return integer? position
local function next_due(queue, now)
  local count = #queue.posts
  for offset = 0, count - 1 do
    local position = (queue.last + offset) % count + 1
    if queue.posts[position].due <= now then
      return position
    end
  end
end

---@param now number
---@return jobq.Desk?
---@return number? most jobs to fetch there
function Rota:next(now)
  local best, best_position, contested = nil, nil, false
  for _, queue in ipairs(self.queues) do
    local position = next_due(queue, now)
    if position then
      queue.served = math.max(queue.served, self.floor) -- an idle queue saves up no credit
      contested = best ~= nil
      if not best or queue.served < best.served then
        best, best_position = queue, position
      end
      if not queue.weight then
        break
      end
    end
  end
  if not best or not best_position then
    return nil
  end
  best.last, self.floor = best_position, best.served
  return best.posts[best_position],
    contested and math.ceil(WEIGHTED_ROUND * best.weight / self.total_weight) or math.huge
end

--- After work on a queue, those before it in strict order are looked at again.
---@param served jobq.Turn
---@param jobs integer
function Rota:record(served, jobs)
  if served.weight then
    served.served = served.served + jobs / served.weight
    return
  end
  for _, queue in ipairs(self.queues) do
    if queue == served then
      break
    end
    for _, post in ipairs(queue.posts) do
      post.due = post.failing_since and post.due or 0
    end
  end
end

return Rota
