-- A client: the way to one Redis deployment, and the queues and workers on it.
local Partitions = require("jobq.storage.partitions")
local Queue = require("jobq.queue")
local Router = require("jobq.net.router")
local Worker = require("jobq.worker")
local check = require("jobq.util.check")
local config = require("jobq.net.config")
local every_queue = require("jobq.queue.every")
local log = require("jobq.util.log")
local queue_names = require("jobq.storage.queue_names")
local reads = require("jobq.storage.reads")
local runtime = require("jobq.runtime")

---@class jobq.Client
---@field _router jobq.Router
---@field _log jobq.Log
---@field _hooks function[]
---@field queue fun(self: jobq.Client, name: string, defaults?: table): jobq.Queue
---@field queues fun(self: jobq.Client): string[]?, string?, string?
---@field _partitions table<string, jobq.Partitions> shared by the queue objects of one name
local Client = {}
Client.__index = Client

local MAX_JOBS_SHOWN = 20

local methods = {}

---@param self jobq.Client
---@param name string
---@param defaults? table job options
---@return jobq.Queue
function methods.queue(self, name, defaults)
  check.value(name, check.name, "the queue name")
  local partitions = self._partitions[name] or Partitions.new(self._router, name)
  self._partitions[name] = partitions
  return Queue.new(partitions, defaults, self._log, self._hooks)
end

---@param self jobq.Client
---@param hook fun(request: {queue: string, name: string, args: table, opts: table})
---@return jobq.Client
function methods.use(self, hook)
  table.insert(self._hooks, (check.value(hook, check.callback, "the function")))
  return self
end

---@param self jobq.Client
---@param options table
---@return jobq.Worker
function methods.worker(self, options)
  return Worker.new(self._router, self._log, self._hooks, options)
end

---@param self jobq.Client
---@return string[]? names
---@return string? message
---@return string? code
function methods.queues(self)
  local names, message, code = queue_names.names(self._router)
  if not names then
    return nil, message, code
  end
  local valid = {}
  for _, name in ipairs(names) do
    valid[#valid + 1] = check.name[2](name) and name or nil
  end
  table.sort(valid)
  return valid
end

---@param workers table[]
---@param by_id table<string, table>
---@param queue string
---@param lease table see jobq/storage/reads.lua
local function note_worker(workers, by_id, queue, lease)
  local worker = by_id[lease.worker] and by_id[lease.worker].worker
  if not worker then
    local host, pid = lease.worker:match("^(.*):(%d+):%x+$")
    worker = { id = lease.worker, host = host, pid = tonumber(pid), queues = {}, jobs = {} }
    worker.concurrency, worker.started_at, worker.release = lease.concurrency, lease.started_at, lease.release
    by_id[worker.id], workers[#workers + 1] = { worker = worker, silence = math.huge }, worker
  end
  if worker.queues[#worker.queues] ~= queue then
    table.insert(worker.queues, queue)
  end
  if lease.silence <= by_id[worker.id].silence then -- The partition that heard from it last knows best.
    worker.running, worker.busy, by_id[worker.id].silence = lease.running, lease.busy, lease.silence
  end
  for _, job in ipairs(lease.jobs) do
    worker.jobs[#worker.jobs + 1], job.queue = job, queue
  end
  table.sort(worker.jobs, function(a, b)
    return a.age > b.age
  end)
  worker.running = math.max(worker.running, #worker.jobs)
  worker.jobs, worker.job = { (table.unpack or unpack)(worker.jobs, 1, MAX_JOBS_SHOWN) }, worker.jobs[1]
end

---@param self jobq.Client
---@return table[]? workers
---@return string? message
---@return string? code
function methods.workers(self)
  local found, message, code = every_queue(self, reads.workers)
  if not found then
    return nil, message, code
  end
  for _, failure in ipairs(found.failures) do
    if failure.code ~= "redis" then -- A queue that this client cannot read does not hide the others.
      return nil, failure.message, failure.code
    end
  end
  local workers, by_id = {}, {}
  for _, of_queue in ipairs(found) do
    for _, lease in ipairs(of_queue.value) do
      note_worker(workers, by_id, of_queue.queue, lease)
    end
  end
  table.sort(workers, function(a, b)
    return a.id < b.id
  end)
  return workers
end

---@param self jobq.Client
---@return true
function methods.close(self)
  self._router:close()
  return true
end

check.methods(Client, methods)
Client.__close = methods.close

return {
  class = Client,
  --- For an nginx that serves one person: host names and TLS options then mean what they do outside nginx.
  use_blocking_sockets = function()
    runtime.always_block = true
  end,
  ---@param options? table
  ---@return jobq.Client
  new = function(options)
    return setmetatable({
      _router = Router.new(config.new(options)),
      _log = log.new(options and options.log),
      _hooks = {},
      _partitions = setmetatable({}, { __mode = "v" }),
    }, Client)
  end,
}
