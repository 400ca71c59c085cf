-- What `jobq work` needs of a worker beyond its public methods.
local Partitions = require("jobq.storage.partitions")
local Router = require("jobq.net.router")
local launch = require("jobq.worker.launch")

local supervised = {}

--- Where a worker holds leases. It is plain data, for another process.
---@class jobq.LeasePlan
---@field config jobq.Config
---@field worker string its id
---@field queues {name: string, partitions: integer}[]
---@field was_stuck? boolean it was killed for one handler, whose timeout Redis has counted

--- Why this worker can never run, such as a refused login. An outage is no reason: the worker waits.
---@param worker jobq.Worker
---@return string? problem
---@return string? outage why it cannot reach Redis now
function supervised.refusal(worker)
  if launch.problem(worker) then
    return launch.problem(worker)
  end
  local request = worker._queues[1].partitions.list[1]:request("workers")
  request.once = true
  local pending = worker._router:begin(request)
  local _, message, code = worker._router:finish(pending)
  if code and (code == "auth" or pending.failure.kind == "rejected") then
    return message
  end
  return nil, code ~= "schema" and message or nil
end

---@param worker jobq.Worker
---@param pid integer of the supervisor, which is told when a handler is stuck
---@param on_lease fun(plan: jobq.LeasePlan) called before the worker takes leases under a new id
---@param on_reach fun(reaches: boolean)
function supervised.attach(worker, pid, on_lease, on_reach)
  worker._on_reach = on_reach
  worker._supervisor = pid
  worker._on_lease = on_lease
end

--- Ends the leases of a worker whose process has ended, and recovers its jobs.
---@param plan jobq.LeasePlan
---@return integer recovered jobs
---@return boolean had_jobs whether it had any in hand, even if it has reported them as it died
---@return string? problem the last one; the other partitions are still tried
function supervised.evict(plan)
  local router = Router.new(plan.config)
  local recovered = 0
  local had_jobs = false
  local problem
  for _, queue in ipairs(plan.queues) do
    for _, partition in ipairs(Partitions.new(router, queue.name, queue.partitions).list) do
      repeat
        local words = { plan.worker, plan.was_stuck and "innocent" or nil }
        local reply, message, code = router:call(partition:request("evict", words))
        recovered = recovered + (reply and reply[1] or 0)
        had_jobs = had_jobs or reply ~= nil and reply[3] == 1
        -- A worker holds no job under a schema that is not the stored one.
        if not reply and code ~= "schema" then
          problem = message
        end
      until not reply or reply[2] == 0
    end
  end
  return recovered, had_jobs, problem
end

--- Overrides the option that the app gave.
---@param worker jobq.Worker
---@param concurrency? integer
function supervised.set_concurrency(worker, concurrency)
  worker._concurrency = concurrency or worker._concurrency
end

---@param worker jobq.Worker
---@return number seconds
function supervised.time_to_stop(worker)
  return worker._grace + worker._router.config.timeout
end

return supervised
