-- Runs a handler without Redis, through the argument encoding and the middleware.
local Store = require("jobq.testing.workflow")
local Worker = require("jobq.worker")
local Workflow = require("jobq.worker.workflow")
local check = require("jobq.util.check")
local core = require("jobq.core")
local encoded = require("jobq.queue.enqueue").encoded
local excerpt = require("jobq.util.excerpt")
local job_class = require("jobq.worker.job")
local job_fields = require("jobq.queue.job_fields")
local outcome = require("jobq.worker.outcome")
local story = require("jobq.protocol.story")

local call = {}

local JOB_OPTIONS = {
  attempt = check.whole(1),
  attempts = check.whole(1),
  cancelled = check.boolean,
  stopping = check.boolean,
  meta = check.table,
  tags = check.table,
  group = check.anything,
}
local CALL_OPTIONS = setmetatable(
  { id = check.string, report = check.boolean, steps = check.table, signals = check.table },
  { __index = JOB_OPTIONS }
)

--- What became of one job.
---@class jobq.CallReport
---@field result? any
---@field message? string
---@field code? string "failed", "fatal", "later", "throttled", "handed_back", or why the arguments were refused
---@field seconds? number of jobq.later, jobq.retry or jobq.throttle
---@field traceback? string
---@field progress any[] each value that the handler gave to job:progress
---@field log? jobq.LogLine[] each line that it gave to job:log
---@field steps? string[] the keys of what it has newly remembered
---@field undos? table[] the jobs that it has given to job:undo

--- One run of one job, which is also the backend of that job's methods.
---@class jobq.TestRun: jobq.JobBackend
---@field job table
---@field progress any[]
---@field lines? jobq.LogLine[]
---@field given table
---@field encoded_job string
---@field store? jobq.TestStore
---@field failures integer in a row, under the job's own attempts
---@field step_failures integer the same under those of a step
---@field stored integer how many entries the store had at the last failure
---@field workflow? jobq.Workflow while its handler runs
---@field in_batch? boolean
---@field outcome? jobq.Outcome from job:resolve
local TestRun = {}
TestRun.__index = TestRun

function TestRun:store_progress(_, packed)
  self.progress[#self.progress + 1] = core.unpack(packed)
  return true
end

function TestRun:log(job, message)
  self.lines = self.lines or {}
  message = excerpt.start(message, story.MAX_LINE_BYTES)
  table.insert(self.lines, { at = os.time(), attempt = job.attempt, message = message })
end

function TestRun:is_cancelled()
  return self.given.cancelled == true
end

function TestRun:is_stopping()
  return self.given.stopping == true
end

function TestRun:resolve(_, result)
  if not self.in_batch then
    return false
  end
  self.outcome = result
  return true
end

function TestRun.programs_of()
  return {}
end

function TestRun:workflow_of()
  return self.workflow
end

--- Counts a failure, and tells whether the job has an attempt left. It then gets that, with fresh arguments.
---@return boolean
function TestRun:retry()
  local store = self.store
  if store and #store.keys > self.stored then -- Progress is no failure.
    self.stored = #store.keys
    self.failures = 0
    self.step_failures = 0
  end
  local count = store and store.step_attempts and "step_failures" or "failures"
  self[count] = self[count] + 1
  self.job.attempt = self.failures + self.step_failures + 1
  self.job.args = job_fields.decode(core.job_words(self.encoded_job)).args
  self.outcome = nil
  return self[count] < (store and store.step_attempts or self.job.attempts)
end

---@param queue string
---@param id string
---@param encoded_job string
---@param given table
---@return jobq.TestRun
local function new_run(queue, id, encoded_job, given)
  local stored = job_fields.decode(core.job_words(encoded_job))
  local run = { progress = {}, given = given, encoded_job = encoded_job, failures = 0, step_failures = 0, stored = 0 }
  setmetatable(run, TestRun)
  run.job = setmetatable({
    id = id,
    name = stored.name,
    queue = queue,
    args = stored.args,
    meta = stored.meta,
    tags = stored.tags,
    group = stored.group,
    attempt = given.attempt or 1,
    attempts = stored.opts.attempts,
    enqueued_at = os.time(),
    idempotency_key = core.sha1(queue .. " " .. id):sub(1, 32),
  }, job_class(run))
  return run
end

---@param worker jobq.Worker
---@param name string
---@param args? table
---@param given table
---@return jobq.TestRun? run
---@return string? message
---@return string? code
local function prepare(worker, name, args, given)
  local queue = worker._queues[1].partitions.name
  local options = { meta = given.meta, tags = given.tags, group = given.group, attempts = given.attempts }
  local id, encoded_job, code = encoded(core.encode_job(queue, nil, name, args, options))
  if not id then
    return nil, encoded_job, code
  end
  return new_run(queue, given.id or id, encoded_job, given)
end

---@param worker jobq.Worker
---@param name string
---@return integer? size nil unless the name goes to a batch handler
local function batch_size(worker, name)
  local options = worker._batches[worker._wrapped[name] and name or "*"]
  return options and options.size
end

local execute

--- Runs jobs once each. Neighbours that go to one batch handler share a batch.
---@param worker jobq.Worker
---@param runs jobq.TestRun[]
---@return jobq.CallReport[]
local function run_each(worker, runs)
  local reports = {}
  while #reports < #runs do
    local first = runs[#reports + 1].job
    local size = batch_size(worker, first.name) or 1
    local together = {}
    for position = #reports + 1, math.min(#reports + size, #runs) do
      if runs[position].job.name ~= first.name or runs[position].job.queue ~= first.queue then
        break
      end
      together[#together + 1] = runs[position]
    end
    table.move(execute(worker, first.name, together), 1, #together, #reports + 1, reports)
  end
  return reports
end

--- Runs children until none that has failed has an attempt left.
---@param worker jobq.Worker
---@param parent jobq.TestRun
---@param batch table
---@return jobq.CallReport[]
local function run_children(worker, parent, batch)
  local reports, runs, positions = {}, {}, {}
  for position, child in ipairs(batch.children) do
    local run = new_run(child.queue, child.id, child.encoded_job, { signals = parent.given.signals })
    run.job.parent = { queue = parent.job.queue, id = parent.job.id }
    run.job._parent = ("%d 0 1 %s %s"):format(batch.generation, parent.job.queue, parent.job.id)
    runs[position] = run
    positions[run] = position
  end
  while runs[1] do
    local again = {}
    for i, report in ipairs(run_each(worker, runs)) do
      reports[positions[runs[i]]] = report
      again[#again + 1] = report.code == "failed" and runs[i]:retry() and runs[i] or nil
    end
    runs = again
  end
  return reports
end

---@param worker jobq.Worker
---@param name string
---@param runs jobq.TestRun[] one, unless the handler takes batches
---@return jobq.CallReport[]
function execute(worker, name, runs)
  local handler = worker._wrapped[name] or worker._wrapped["*"]
  local first = runs[1]
  local job = first.job
  if batch_size(worker, name) then
    job = { name = name, queue = job.queue, jobs = {} }
    for i, run in ipairs(runs) do
      job.jobs[i] = run.job
      run.in_batch = true
    end
  else
    first.store = first.store
      or Store.new(first.given, function(batch)
        return run_children(worker, first, batch)
      end)
    first.store:set_step("")
    first.workflow = Workflow.new(job, worker._hooks, first.store)
  end
  local shared = outcome.of_call(xpcall(handler, outcome.of_error, job.args, job))
  local reports = {}
  for i, run in ipairs(runs) do
    local ending = run.workflow and run.workflow:conclude(shared) or run.outcome or shared
    run.in_batch = false
    run.workflow = nil
    reports[i] =
      { result = ending.result, seconds = ending.seconds, traceback = ending.traceback, progress = run.progress }
    reports[i].log = run.lines
    if run.store then
      reports[i].steps = run.store.keys[1] and run.store.keys
      reports[i].undos = run.store.undos[1] and run.store.undos
    end
    if ending.kind ~= "done" then
      reports[i].code = ending.kind
      reports[i].message = ending.message or ("put off for %g s"):format(ending.seconds)
    end
  end
  return reports
end

---@param worker any
local function check_worker(worker)
  if getmetatable(worker) ~= Worker.class then
    check.misuse("the first argument must be a worker")
  end
end

---@param worker jobq.Worker
---@param name string
---@param args? table
---@param options? table
---@return any result or nil; with option `report`, a jobq.CallReport
---@return string? message
---@return string? code
---@return number? seconds
function call.one(worker, name, args, options)
  check_worker(worker)
  local given = check.options(options, CALL_OPTIONS)
  local run, message, code = prepare(worker, name, args, given)
  if not run and given.report then
    return { message = message, code = code, progress = {} }
  elseif not run then
    return nil, message, code
  end
  local report = execute(worker, name, { run })[1]
  if given.report then
    return report
  elseif not report.code then
    return report.result
  end
  return nil, report.message, report.code, report.seconds
end

---@param worker jobq.Worker
---@param name string
---@param list table[] each job's arguments
---@param options? table
---@return jobq.CallReport[]? reports
---@return string? message
---@return string? code
function call.batch(worker, name, list, options)
  check_worker(worker)
  local given = check.options(options, JOB_OPTIONS)
  local size = batch_size(worker, check.value(name, check.string, "the job name"))
  if not size then
    check.misuse("the worker has no batch handler for '%s': register one with handle_batch, or use testing.call", name)
  end
  if #check.value(list, check.list_of(check.table), "the jobs' arguments") > size then
    check.misuse("the handler's batches have a size of at most %d, and this one has %d", size, #list)
  end
  local runs = {}
  for i, args in ipairs(list) do
    local run, message, code = prepare(worker, name, args, given)
    if not run then
      return nil, ("job %d: %s"):format(i, message), code
    end
    runs[i] = run
  end
  return execute(worker, name, runs)
end

return call
