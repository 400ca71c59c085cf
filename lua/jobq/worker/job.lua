-- The class of the `job` that a handler gets. A backend does what needs a worker: that of job_backend.lua in a real
-- one, and another in jobq.testing.
local acquire = require("jobq.worker.workflow.calls.acquire")
local check = require("jobq.util.check")
local core = require("jobq.core")
local exec = require("jobq.worker.exec")
local outcome = require("jobq.worker.outcome")
local pack_progress = require("jobq.queue.pack_progress")
local protocol = require("jobq.protocol.workflow")
local workflow_record = require("jobq.queue.workflow_record")

---@class jobq.JobBackend
---@field store_progress fun(self, job: table, packed: string): true?, string?, string?
---@field log fun(self, job: table, message: string)
---@field is_cancelled fun(self, job: table): boolean
---@field is_stopping fun(self): boolean
---@field resolve fun(self, job: table, result: jobq.Outcome): boolean false unless the job is in a running batch
---@field programs_of fun(self, job: table): table<jobq.Program, true>? those to end with its run, if that goes on
---@field workflow_of fun(self, job: table): jobq.Workflow? nil unless the job's own handler is running

local KEY_DIGITS = 32
local WORKFLOW_CALLS = {
  step = require("jobq.worker.workflow.calls.step"),
  sleep = require("jobq.worker.workflow.calls.sleep"),
  await = require("jobq.worker.workflow.calls.await"),
  receive = require("jobq.worker.workflow.calls.receive"),
  undo = require("jobq.worker.workflow.calls.undo"),
}

-- Few handlers read these fields, so they are decoded when one is first asked for.
local DESCRIBED = {
  attempts = true,
  enqueued_at = true,
  idempotency_key = true,
  meta = true,
  group = true,
  tags = true,
  parent = true,
  _checkpoints = true,
  _parent = true,
  _lineage = true,
  _ticket = true,
}

---@param job table
local function describe(job)
  local details = rawget(job, "_details")
  if type(details) ~= "string" then
    return
  end
  local found = core.describe(details)
  found.attempts = found.opts.attempts
  found.idempotency_key = core.sha1(("%s %.0f "):format(job.queue, found.version) .. job.id):sub(1, KEY_DIGITS)
  found.parent = workflow_record.parent(found._parent)
  job._details = nil
  for name in pairs(DESCRIBED) do
    job[name] = rawget(job, name) or found[name]
  end
end

---@param backend jobq.JobBackend
---@param job table
---@param method string
---@return jobq.Workflow
local function workflow_for(backend, job, method)
  local workflow = backend:workflow_of(job)
  return workflow or check.misuse("job:%s is for a handler of single jobs, while that runs", method) --[[@as any]]
end

---@param backend jobq.JobBackend
---@return table<string, function>
local function methods_on(backend)
  local methods = {}

  function methods.progress(job, value)
    local packed, message, code = pack_progress(value)
    if not packed then
      return nil, message, code
    end
    return backend:store_progress(job, packed)
  end

  function methods.log(job, message)
    backend:log(job, type(message) == "string" and message or outcome.describe(message))
    return true
  end

  function methods.exec(job, words, options)
    return exec(backend, job, words, options)
  end

  function methods.cancelled(job)
    return backend:is_cancelled(job)
  end

  function methods.stopping()
    return backend:is_stopping()
  end

  --- Gives one job of a batch its outcome, in the form that a handler would return it.
  function methods.resolve(job, first, second)
    if not backend:resolve(job, outcome.of_call(true, first, second)) then
      check.misuse("job:resolve is for the jobs of a batch handler, while that runs")
    end
    return true
  end

  for name, run in pairs(WORKFLOW_CALLS) do
    methods[name] = function(job, key, second, third)
      return run(workflow_for(backend, job, name):open(protocol.KIND[name], key), second, third)
    end
  end

  return methods
end

---@param backend jobq.JobBackend
---@return table metatable
return function(backend)
  local Job = {}
  function Job.__index(job, field)
    if DESCRIBED[field] then
      describe(job)
      return rawget(job, field)
    end
    return Job[field]
  end
  check.methods(Job, methods_on(backend))
  function Job.acquire(job, ...)
    check.self(job, Job)
    return acquire(workflow_for(backend, job, "acquire"), ...)
  end
  return Job
end
