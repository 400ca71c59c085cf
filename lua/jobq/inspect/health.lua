-- What somebody on call should notice about a queue or a worker.
local health = {}

local OVERDUE_SECONDS = 5 -- A worker's upkeep runs at least once a second.

--- A worker is stuck when it has no free slot, and every job that it shows has outlived its timeout.
---@param worker table from client:workers
---@return boolean
function health.is_stuck(worker)
  for _, job in ipairs(worker.jobs) do
    if not job.stuck then
      return false
    end
  end
  return worker.jobs[1] ~= nil and worker.running >= worker.concurrency
end

--- Tells whether a queue has workers, and all of them are stuck.
---@param workers table[] from client:workers
---@param queue string
---@return boolean
function health.are_all_stuck(workers, queue)
  local has_worker = false
  for _, worker in ipairs(workers) do
    for _, served in ipairs(worker.queues) do
      if served == queue then
        if not health.is_stuck(worker) then
          return false
        end
        has_worker = true
      end
    end
  end
  return has_worker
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
