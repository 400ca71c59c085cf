-- Does many small tasks in one round trip to each node. A task that fails there is retried alone, which recovers a
-- schema and outlasts a failover.
local round_trip = require("jobq.net.round_trip")

---@class jobq.BatchPlan
---@field count integer of tasks
---@field size? integer about the most requests in one round trip
---@field stop_at_failure? boolean
---@field prepare? fun(): any, string?, string? runs before each round trip, and returns nil to fail what is left
---@field requests fun(task: integer): jobq.Request[]
---@field read fun(task: integer, replies: any[]): any makes the task's value from a reply to each request
---@field alone fun(task: integer): any, string?, string? returns the task's value, or nil
---@field queue? jobq.Partitions if all tasks are on one queue

---@alias jobq.TaskResult {value: any, message?: string, code?: string}

---@class jobq.TaskBatch
---@field router jobq.Router
---@field plan jobq.BatchPlan
---@field size number
---@field unsent integer[] tasks, the next one last
---@field results jobq.TaskResult[]
---@field failure? jobq.TaskResult the one that ended the batch
local Batch = {}
Batch.__index = Batch

--- Takes the next tasks and sends their requests.
---@return {task: integer, requests: jobq.BatchedRequest[]}[]
function Batch:send()
  local sent, all = {}, {}
  while self.unsent[1] and #all < self.size do
    local task = table.remove(self.unsent)
    local requests = self.plan.requests(task)
    sent[#sent + 1] = { task = task, requests = requests }
    table.move(requests, 1, #requests, #all + 1, all)
  end
  round_trip(self.router, all):receive()
  return sent
end

---@param requests jobq.BatchedRequest[]
---@return any[] replies
---@return jobq.Failure? first
local function replies_to(requests)
  local replies = {}
  for i, request in ipairs(requests) do
    if request.failure then
      return replies, request.failure
    end
    replies[i] = request.replies[1]
  end
  return replies
end

--- The first task with a failure is retried alone. If that works, the others with the same cause are sent together
--- again. If its node is out of reach, they share its result, so that the wait does not grow with their number.
function Batch:round()
  local plan = self.plan
  local retried = {}
  local again = {}
  for _, sent in ipairs(self:send()) do
    local task = sent.task
    local replies, failure = replies_to(sent.requests)
    local cause = plan.queue or failure ---@type any
    if not failure then
      self.results[task] = { value = plan.read(task, replies) }
    elseif not retried[cause] or retried[cause].code == "redis" then
      local value, message, code = plan.alone(task)
      retried[cause] = { value = value, message = message, code = code }
      self.results[task] = retried[cause]
      if code and plan.stop_at_failure then
        self.failure = retried[cause]
        return
      elseif failure.kind == "connection" then -- If Redis closed the connection, the replies may have been too large.
        self.size = math.max(self.size / 2, 1)
      end
    elseif retried[cause].code then
      self.results[task] = retried[cause]
    else
      again[#again + 1] = task
    end
  end
  for i = #again, 1, -1 do
    table.insert(self.unsent, again[i])
  end
end

---@param router jobq.Router
---@param plan jobq.BatchPlan
---@return jobq.TaskResult[]? results by task
---@return string? message
---@return string? code
return function(router, plan)
  local batch =
    setmetatable({ router = router, plan = plan, size = plan.size or math.huge, unsent = {}, results = {} }, Batch)
  for task = plan.count, 1, -1 do
    table.insert(batch.unsent, task)
  end
  while batch.unsent[1] do
    if plan.prepare then
      local ready, message, code = plan.prepare()
      if ready == nil then
        return nil, message, code
      end
    end
    batch:round()
    if batch.failure then
      return nil, batch.failure.message, batch.failure.code
    end
  end
  return batch.results
end
