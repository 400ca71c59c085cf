-- What `jobq work` needs of a worker beyond its public methods.
local supervised = {}

--- Why Redis will never accept this worker, such as a refused login. An outage is no reason: the worker waits.
---@param worker jobq.Worker
---@return string? problem
function supervised.refusal(worker)
  local request = worker._queues[1].partitions.list[1]:request("workers")
  request.once = true
  local pending = worker._router:begin(request)
  local _, message, code = worker._router:finish(pending)
  return code and (code == "auth" or pending.failure.kind == "rejected") and message or nil
end

---@param worker jobq.Worker
---@param pid integer of the supervisor, which is told when a handler is stuck
function supervised.attach(worker, pid)
  worker._supervisor = pid
end

---@param worker jobq.Worker
---@return number seconds
function supervised.time_to_stop(worker)
  return worker._grace + worker._router.config.timeout
end

return supervised
