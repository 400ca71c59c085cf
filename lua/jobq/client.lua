-- A client: the way to one Redis deployment, and the queues and workers on it.
local Partitions = require("jobq.storage.partitions")
local Queue = require("jobq.queue")
local Router = require("jobq.net.router")
local Worker = require("jobq.worker")
local check = require("jobq.util.check")
local config = require("jobq.net.config")
local enqueue_prepared = require("jobq.client.enqueue_prepared")
local limiter = require("jobq.queue.limiters.limiter")
local log = require("jobq.util.log")
local queue_names = require("jobq.storage.queue_names")
local runtime = require("jobq.runtime")
local tagged = require("jobq.client.tagged")
local workers = require("jobq.client.workers")

---@class jobq.Client
---@field _router jobq.Router
---@field _log jobq.Log
---@field _hooks function[]
---@field queue fun(self: jobq.Client, name: string, defaults?: table): jobq.Queue
---@field queues fun(self: jobq.Client): string[]?, string?, string?
---@field enqueue_prepared fun(self: jobq.Client, lines: string[], options?: table): ...
---@field _partitions table<string, jobq.Partitions> shared by the queue objects of one name
local Client = {}
Client.__index = Client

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
    if check.name[2](name) then
      valid[#valid + 1] = name
    end
  end
  table.sort(valid)
  return valid
end

methods.enqueue_prepared = enqueue_prepared
methods.limiter = limiter.new
methods.tagged = tagged

---@param self jobq.Client
function methods.workers(self)
  return workers(self)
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
