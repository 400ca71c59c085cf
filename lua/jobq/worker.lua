-- A worker: its handlers, and the frame of a run. The work itself is in jobq/worker/.
local Partitions = require("jobq.storage.partitions")
local Plan = require("jobq.worker.plan")
local Queue = require("jobq.queue")
local check = require("jobq.util.check")
local launch = require("jobq.worker.launch")
local outcome = require("jobq.worker.outcome")
local rare_warnings = require("jobq.worker.rare_warnings")
local schedule = require("jobq.queue.schedule")

---@class jobq.Worker
---@field _router jobq.Router
---@field _grant_margin? number seconds in which a handler is expected to hear from the limiters
---@field _log jobq.Log
---@field _warn_rarely fun(topic: string, format: string, ...: any)
---@field _hooks function[] the client's
---@field _children_queues table<string, jobq.Partitions> by name
---@field _queues {partitions: jobq.Partitions, weight?: number}[]
---@field _lease number
---@field _grace number
---@field _concurrency integer
---@field _release? string
---@field _batches table<string, jobq.BatchOptions> by name, for the batch handlers
---@field _handlers table<string, function> as they were registered
---@field _middleware function[]
---@field _wrapped table<string, function> the handlers inside the middleware
---@field _listeners table<string, function[]>
---@field _schedules {queue: string, key: string, register: function}[]
---@field _plan? jobq.Plan of its latest run
---@field _supervisor? integer the process that gets SIGUSR1 while a handler is stuck
---@field _on_reach? fun(reaches: boolean) tells the supervisor whether Redis answers
---@field _on_lease? fun(plan: jobq.LeasePlan) tells the supervisor what to evict if this process dies
local Worker = {}
Worker.__index = Worker

local RELEASE = {
  "a string of 1 to 200 bytes",
  function(label)
    return type(label) == "string" and #label > 0 and #label <= 200
  end,
}
local OPTIONS = {
  queues = check.table,
  lease = check.seconds(0.1, 86400),
  grace = check.seconds(0, math.huge),
  concurrency = check.whole(1, 10000),
  release = RELEASE,
}
local BATCH_OPTIONS = { size = check.whole(1, 10000), wait = check.seconds(0, 86400) }
local RUN_OPTIONS = { burst = check.boolean, max_jobs = check.whole(0) }
local EVENT = check.one_of("done", "retry", "dead")
local JOB_NAME = check.matching(".", "a string that is not empty")
local WEIGHT = {
  "a number above 0",
  function(weight)
    return type(weight) == "number" and weight > 0 and weight < math.huge
  end,
}

---@param router jobq.Router
---@param given table a list of names, or weights by name
---@return table[]
local function read_queues(router, given)
  local queues, seen = {}, {}
  if given[1] ~= nil or next(given) == nil then
    for _, name in ipairs(check.value(given, check.list_of(check.name), "option 'queues'")) do
      if not seen[name] then
        seen[name] = true
        queues[#queues + 1] = { partitions = Partitions.new(router, name) }
      end
    end
    return queues
  end
  for name, weight in pairs(given) do
    check.value(name, check.name, "each name in option 'queues'")
    check.value(weight, WEIGHT, "each weight in option 'queues'")
    queues[#queues + 1] = { partitions = Partitions.new(router, name), weight = weight }
  end
  table.sort(queues, function(a, b)
    return a.partitions.name < b.partitions.name
  end)
  return queues
end

--- The job is put off, so that a worker with newer code still gets it.
---@param job table
---@return jobq.Outcome
local function no_handler(_, job)
  return outcome.no_handler(job.name)
end

--- The first middleware is the outermost.
---@param self jobq.Worker
---@param name string
local function wrap(self, name)
  local handler = self._handlers[name]
  for i = #self._middleware, 1, -1 do
    local inner = handler
    local middleware = self._middleware[i]
    handler = function(args, job)
      return middleware(job, function()
        return inner(args, job)
      end)
    end
  end
  self._wrapped[name] = handler
end

local methods = {}

---@param self jobq.Worker
---@param name string
---@param handler fun(args: table, job: table): any, any
function methods.handle(self, name, handler)
  check.value(name, JOB_NAME, "the job name")
  self._handlers[name] = check.value(handler, check.callback, "the handler")
  self._batches[name] = nil
  wrap(self, name)
  return self
end

---@param self jobq.Worker
---@param name string
---@param handler fun(jobs: table[]): any, any
---@param options? {size?: integer, wait?: number}
function methods.handle_batch(self, name, handler, options)
  local given = check.options(options, BATCH_OPTIONS)
  check.value(handler, check.callback, "the handler")
  methods.handle(self, name, function(_, batch)
    return handler(batch.jobs)
  end)
  self._batches[name] = { size = math.floor(given.size or 100), wait = given.wait or 0 }
  return self
end

---@param self jobq.Worker
---@param middleware fun(job: table, run: function): any, any
function methods.use(self, middleware)
  table.insert(self._middleware, (check.value(middleware, check.callback, "the middleware")))
  for name in pairs(self._handlers) do
    wrap(self, name)
  end
  return self
end

---@param self jobq.Worker
---@param event string
---@param listener fun(job: table, value: any)
function methods.on(self, event, listener)
  check.value(event, EVENT, "the event")
  check.value(listener, check.callback, "the listener")
  self._listeners[event] = self._listeners[event] or {}
  table.insert(self._listeners[event], listener)
  return self
end

--- A schedule that belongs to the app. Anything wrong with it raises, so that such a release fails to load.
---@param self jobq.Worker
---@param queue string|jobq.Queue
---@param key string
---@param options table
function methods.schedule(self, queue, key, options)
  local is_object = type(queue) == "table" and queue._partitions ~= nil
  local name = check.value(is_object and queue.name or queue, check.name, "the queue name") --[[@as string]]
  local own = Queue.new(Partitions.new(self._router, name), is_object and queue._defaults or nil, self._log, {})
  local register, message = schedule.prepare(own, key, options, true)
  if not register then
    check.misuse("%s", message)
  end
  table.insert(self._schedules, { queue = name, key = key, register = register })
  return self
end

---@param self jobq.Worker
---@param options {burst?: boolean, max_jobs?: integer}
---@return jobq.Plan
local function begin(self, options)
  if self._plan and not self._plan.finished then
    check.misuse("this worker is running already")
  end
  self._plan = Plan.new(self, options)
  return self._plan
end

---@param self jobq.Worker
---@param options? {burst?: boolean, max_jobs?: integer}
function methods.run(self, options)
  local given = check.options(options, RUN_OPTIONS)
  local problem = launch.problem(self)
  if problem then
    check.misuse("%s", problem)
  end
  return launch.run(self, begin(self, given))
end

---@param self jobq.Worker
function methods.start(self)
  if not ngx then
    check.misuse("worker:start is for nginx: elsewhere, use worker:run")
  elseif ngx.get_phase() == "init" then
    check.misuse("worker:start needs an nginx worker process: call it in init_worker_by_lua")
  end
  return launch.start(self, begin(self, {}))
end

---@param self jobq.Worker
---@return true
function methods.stop(self)
  if self._plan then
    self._plan:stop()
  end
  return true
end

methods.close = methods.stop -- A worker holds nothing outside `run`.
check.methods(Worker, methods)
Worker.__close = methods.close

return {
  class = Worker,
  ---@param router jobq.Router
  ---@param log jobq.Log
  ---@param hooks function[]
  ---@param options table
  ---@return jobq.Worker
  new = function(router, log, hooks, options)
    local given = check.options(options, OPTIONS)
    return setmetatable({
      _router = router,
      _log = log,
      _warn_rarely = rare_warnings(log),
      _hooks = hooks,
      _children_queues = {},
      _queues = read_queues(router, check.value(given.queues, check.table, "option 'queues'")),
      _lease = given.lease or 15,
      _grace = given.grace or 25,
      _concurrency = math.floor(given.concurrency or 1),
      _release = given.release,
      _batches = {},
      _handlers = { ["*"] = no_handler },
      _wrapped = { ["*"] = no_handler },
      _middleware = {},
      _listeners = {},
      _schedules = {},
    }, Worker)
  end,
}
