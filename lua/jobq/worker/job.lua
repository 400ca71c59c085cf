-- The methods of the `job` that a handler gets.
local Store = require("jobq.worker.workflow.store")
local Workflow = require("jobq.worker.workflow")
local check = require("jobq.util.check")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")
local pack_progress = require("jobq.storage.pack_progress")

-- Few handlers read these fields, so they are decoded when one is first asked for.
local DESCRIBED =
  { attempts = true, enqueued_at = true, meta = true, group = true, _memory = true, _parent = true, _lineage = true }

---@param job table
---@param field string
---@return any
local function describe(job, field)
  local details = rawget(job, "_details")
  local found = type(details) == "string" and core.describe(details)
  if found then
    job._details, found.attempts = nil, found.opts.attempts
    for name in pairs(DESCRIBED) do
      job[name] = rawget(job, name) or found[name]
    end
  end
  return rawget(job, field)
end

---@param loop jobq.Loop
---@return table metatable
return function(loop)
  --- Returns a job's claim, until Redis has the results of all its jobs.
  ---@param job table
  ---@return jobq.Claim?
  local function claim_of(job)
    for _, source in ipairs(loop.sources) do
      if source.held[job._claim] then
        return source.held[job._claim]
      end
    end
  end

  local Job = {}
  function Job.__index(job, field)
    return Job[field] or DESCRIBED[field] and describe(job, field) or nil
  end

  ---@param job table
  ---@param value any
  local function progress(job, value)
    local packed, message, code = pack_progress(value)
    if not packed then
      return nil, message, code
    end
    local claim, held = claim_of(job), 0
    if claim then
      held, message, code = loop.router:call(
        claim.source.partition:request("progress", { job.id, loop.identity.worker, claim.number, packed })
      )
    end
    if held == 0 or code == "schema" then
      return nil, "the job is no longer this worker's: it has ended, was cancelled, or lost its lease", "conflict"
    elseif not held then
      return nil, message, code
    end
    return true
  end

  ---@param job table
  ---@return boolean
  local function cancelled(job)
    local claim = claim_of(job)
    return claim ~= nil and loop.claims:cancelled(claim, job._position)
  end

  --- Gives one job of a batch its outcome, in the form that a handler would return it.
  ---@param job table
  ---@param first any
  ---@param second any
  local function resolve(job, first, second)
    local entry = loop.runner.batched[job]
    if not entry then
      check.misuse("job:resolve is for the jobs of a batch handler, while that runs")
    end
    entry.outcome = outcome.of_call(true, first, second)
    return true
  end

  ---@return boolean
  local function stopping()
    return not loop.sources[1] or loop.claims:stopping()
  end

  ---@param job table
  ---@return jobq.Workflow
  local function workflow_of(job)
    local runner = loop.runner
    local claim = not runner.workflows[job] and claim_of(job)
    local entry = claim and runner.entries[loop.claims:slot_of(claim, job._position)]
    if entry and entry.job == job then
      runner.workflows[job] = Workflow.new(job, loop.worker._hooks, Store.new(loop, entry))
    end
    return runner.workflows[job] or check.misuse(Workflow.ONLY_WHILE_RUNNING)
  end

  check.methods(Job, { progress = progress, cancelled = cancelled, resolve = resolve, stopping = stopping })
  check.methods(Job, Workflow.methods(workflow_of))
  return Job
end
