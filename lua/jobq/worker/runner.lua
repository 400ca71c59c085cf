-- Runs the jobs whose details have arrived, in order, and turns what a handler did into the outcome that is reported.
-- src/worker/runner.c does the work for each job, and records a bare success by itself.
local OUTCOME = require("jobq.storage.protocol").OUTCOME
local core = require("jobq.core")
local job_class = require("jobq.worker.job")
local outcome = require("jobq.worker.outcome")

local LEAST_MARGIN = 0.002

--- How a driver calls a handler in a slot. It answers as xpcall does.
---@alias jobq.Call fun(slot: integer, handler: function, args: table, job: table): boolean, any, any

---@class jobq.Runner
---@field worker jobq.Worker
---@field claims table the core's
---@field plan jobq.Plan
---@field job_class table
---@field queue jobq.Claim[] those that may have unstarted jobs
---@field start_margin number seconds that a job needs to start after its details have arrived
local Runner = {}
Runner.__index = Runner

---@param loop jobq.Loop
---@return jobq.Runner
function Runner.new(loop)
  local self = { worker = loop.worker, claims = loop.claims, plan = loop.plan, queue = {}, start_margin = LEAST_MARGIN }
  self.job_class = job_class(loop)
  return setmetatable(self, Runner)
end

--- A claim that comes too late for a rate limit makes the worker ask for more time, so that it cannot miss every one.
---@param claim jobq.Claim
function Runner:add(claim)
  local late = core.now() + LEAST_MARGIN / 2 > claim.start_by
  self.start_margin = math.min(math.max(self.start_margin * (late and 2 or 0.98), LEAST_MARGIN), 10)
  claim.job_class, self.queue[#self.queue + 1] = self.job_class, claim
end

---@param job table
---@param result jobq.Outcome
---@param keep boolean
---@return string outcome
---@return string? note
function Runner:encode(job, result, keep)
  if result.kind == "later" then
    return OUTCOME.later, ("%.0f"):format(result.seconds * 1000)
  elseif result.kind ~= "done" then
    local traceback = result.traceback or ""
    return OUTCOME[result.kind], #traceback .. ":" .. traceback .. result.message
  elseif not keep or type(result.result) == "nil" then
    return keep and OUTCOME.done_with_record or OUTCOME.done
  end
  local packed, problem = core.pack(result.result, "result")
  if not packed then
    self.worker._log("error", "job %s of queue %s is done, but its result is not kept: %s", job.id, job.queue, problem)
  end
  return OUTCOME.done_with_record, packed
end

--- How a run ended, as the core tells it.
---@class jobq.Run
---@field keep boolean
---@field timeout number
---@field interruption? "timeout"|"shutdown"

---@param claim jobq.Claim
---@param position integer
---@param job table
---@param run jobq.Run
---@param result jobq.Outcome
function Runner:record(claim, position, job, run, result)
  if run.interruption == "shutdown" then
    self.worker._log("warn", "job %s of queue %s outlasted the grace period, and is handed back", job.id, job.queue)
    return self.claims:record(claim, position, OUTCOME.interrupted)
  elseif run.interruption then
    local message = ("timeout: still running after %g s"):format(run.timeout)
    result = { kind = "failed", message = message, traceback = result.traceback }
  end
  if result.kind ~= "done" or self.worker._listeners.done then
    claim.outcomes = claim.outcomes or {}
    claim.outcomes[position] = { job = job, outcome = result }
  end
  self.claims:record(claim, position, self:encode(job, result, run.keep))
end

--- Ends a job whose details are gone or damaged.
---@param slot integer
---@param claim jobq.Claim
---@param job table
---@param problem string
function Runner:refuse(slot, claim, job, problem)
  local run, details = self.claims:finish(slot), claim.details[job._position]
  if details == "" then
    return self.claims:record(claim, job._position, OUTCOME.missing)
  end
  problem = type(details) == "table" and "damaged details: the key is not a hash" or problem
  self:record(claim, job._position, job, run, { kind = "fatal", message = problem })
end

--- Runs the next job to its end. Returns false if there is none that may start now.
---@param slot integer
---@param call jobq.Call
---@return boolean
function Runner:run_next(slot, call)
  local claims, worker, claim = self.claims, self.worker, self.queue[1]
  if not claim then
    return false
  end
  local job, args, problem = claims:start(slot, claim)
  if job == nil then
    table.remove(self.queue, 1)
  elseif problem then
    self:refuse(slot, claim, job, problem)
  elseif job then
    local position, handlers = job._position, worker._wrapped
    self.plan.ran = self.plan.ran + 1
    local returned, first, second = call(slot, handlers[job.name] or handlers["*"], args, job)
    local run = claims:finish(slot, returned and not worker._listeners.done, first, second)
    if run then
      self:record(claim, position, job, run, outcome.of_call(returned, first, second))
    end
  end
  return job ~= false
end

return Runner
