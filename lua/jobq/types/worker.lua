---@meta
-- The public API for editors: a worker, and the job that its handlers get.

---@class jobq.api.WorkerOptions
---@field queues string[]|table<string, number> a list in strict order, or weights by name
---@field lease? number
---@field grace? number
---@field concurrency? integer
---@field release? string

--- It returns the job's result, `nil, err`, or one of jobq.fatal, jobq.retry, jobq.later and jobq.throttle.
---@alias jobq.api.Handler fun(args: table<string, any>, job: jobq.api.Job): ...

---@class jobq.api.Worker
local Worker = {}

---@param name string "*" takes every other name
---@param fn jobq.api.Handler
---@return jobq.api.Worker
function Worker:handle(name, fn) end

---@param name string
---@param fn fun(jobs: jobq.api.Job[]): ...
---@param options? {size?: integer, wait?: number}
---@return jobq.api.Worker
function Worker:handle_batch(name, fn, options) end

--- Wraps every handler. The first is the outermost.
---@param fn fun(job: jobq.api.Job, run: fun(): ...): ...
---@return jobq.api.Worker
function Worker:use(fn) end

---@param event "done"|"retry"|"dead"
---@param fn fun(job: jobq.api.Job, result_or_message: any): ...
---@return jobq.api.Worker
function Worker:on(event, fn) end

---@param queue jobq.api.Queue|string
---@param key string
---@param spec jobq.api.Schedule
---@return jobq.api.Worker
function Worker:schedule(queue, key, spec) end

--- Works until it is stopped.
---@param options? {burst?: boolean, max_jobs?: integer}
---@return integer? runs
---@return string? message
---@return jobq.api.Code? code
function Worker:run(options) end

--- In nginx, works in the background.
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Worker:start() end

function Worker:stop() end

--- The same as `stop`.
function Worker:close() end

---@class jobq.api.StepOptions
---@field attempts? integer
---@field backoff? number|number[]
---@field backoff_max? number
---@field timeout? number

---@class jobq.api.ChildOptions: jobq.api.JobOptions
---@field queue? string

--- `{name, args, options}`.
---@alias jobq.api.Child {[1]: string, [2]: table<string, any>?, [3]: jobq.api.ChildOptions?}

--- `{limiter, key, cost = 1}`.
---@alias jobq.api.Want {[1]: jobq.api.Limiter, [2]: jobq.api.Id?, cost?: integer}

---@class jobq.api.ExecOptions
---@field input? string
---@field env? table<string, string|number|false> changes of the worker's environment
---@field cwd? string
---@field max_output? integer bytes

---@class jobq.api.Job
---@field id string
---@field name string
---@field queue string
---@field args table<string, any>
---@field attempt integer
---@field attempts integer
---@field enqueued_at number
---@field idempotency_key string
---@field meta? table
---@field group? string
---@field tags? string[]
---@field parent? {queue: string, id: string}
---@field jobs? jobq.api.Job[] only in middleware, around a batch
local Job = {}

---@param value any
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Job:progress(value) end

---@param message any
---@return true
function Job:log(message) end

---@return boolean
function Job:cancelled() end

---@return boolean
function Job:stopping() end

--- In a batch, gives this job its own outcome.
---@param ... any
---@return true
function Job:resolve(...) end

--- Calls `fn` and stores its value, or returns the stored one.
---@generic T
---@param key string
---@param fn fun(): T?, any?
---@param options? jobq.api.StepOptions
---@return T
function Job:step(key, fn, options) end

---@param key string
---@param seconds number
---@return true
function Job:sleep(key, seconds) end

--- Enqueues children, and returns their results once all have ended.
---@param key string
---@param jobs jobq.api.Child[]|table<string, jobq.api.Child>
---@param options? {partial?: boolean}
---@return table results
---@return table<integer|string, string> errors with `partial`
function Job:await(key, jobs, options) end

--- Waits for a signal.
---@param key string
---@param names jobq.api.Id|jobq.api.Id[]
---@param options? {timeout?: number}
---@return any value
---@return string name or "timeout"
function Job:receive(key, names, options) end

--- Remembers a job that is enqueued if this one does not succeed.
---@param key string
---@param job jobq.api.Child
---@return true
function Job:undo(key, job) end

--- Waits for its turn at up to 8 limiters.
---@param ... jobq.api.Limiter|jobq.api.Want
---@return true
function Job:acquire(...) end

--- Runs a program with no shell.
---@param argv (string|number)[]
---@param options? jobq.api.ExecOptions
---@return string? output
---@return string? message
---@return "exit"|"signal"|"not_found"|"invalid"|"too_big"|"cancelled"|nil code
---@return integer? status or the signal's number
function Job:exec(argv, options) end
