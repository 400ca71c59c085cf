-- What somebody on call should notice about a queue or a worker.
local health = { workers_of = require("jobq.client.workers") }

local OVERDUE_SECONDS = 5 -- A worker's upkeep runs at least once a second.

--- A worker is stuck when a handler has outlived its timeout and cannot be interrupted. That blocks all of its slots.
---@param worker table from client:workers
---@return boolean
function health.is_stuck(worker)
  for _, job in ipairs(worker.jobs) do
    if job.stuck then
      return true
    end
  end
  return false
end

--- Counts a queue's workers that are stuck, and all of them.
---@param workers table[] from client:workers
---@param queue string
---@return integer stuck
---@return integer all
function health.count_stuck(workers, queue)
  local stuck, all = 0, 0
  for _, worker in ipairs(workers) do
    for _, served in ipairs(worker.queues) do
      if served == queue then
        all = all + 1
        stuck = stuck + (health.is_stuck(worker) and 1 or 0)
      end
    end
  end
  return stuck, all
end

--- A running job counts, since only another worker can recover it.
---@param stats table from q:stats
---@return boolean
function health.lacks_worker(stats)
  return stats.workers == 0 and stats.waiting + stats.running > 0
end

---@param next_at? number
---@param now number
---@return boolean
function health.is_overdue(next_at, now)
  return next_at ~= nil and now - next_at > OVERDUE_SECONDS
end

--- One job of each name that the workers have no handler for, by name.
---@param queue jobq.Queue
---@return {name: string, id: string}[]?
---@return string? message
---@return string? code
function health.unhandled(queue)
  local replies, message, code = queue._partitions:each({ script = "unhandled" })
  if not replies then
    return nil, message, code
  end
  local found, seen = {}, {}
  for _, examples in ipairs(replies) do
    for _, example in ipairs(examples) do
      local name = example[1]
      if not seen[name] then
        seen[name] = true
        found[#found + 1] = { name = name, id = example[2] }
      end
    end
  end
  table.sort(found, function(a, b)
    return a.name < b.name
  end)
  return found
end

return health
