-- What the methods of a job do in a real worker.

local NOT_HELD = "the job is no longer this worker's: it has ended, was cancelled, or lost its lease"

---@class jobq.WorkerBackend: jobq.JobBackend
---@field context jobq.Context
---@field runner jobq.Runner
local JobBackend = {}
JobBackend.__index = JobBackend

---@param context jobq.Context
---@param runner jobq.Runner
---@return jobq.JobBackend
function JobBackend.new(context, runner)
  return setmetatable({ context = context, runner = runner }, JobBackend)
end

function JobBackend:store_progress(job, packed)
  local context = self.context
  local claim = context:find_claim(job._claim)
  if not claim then
    return nil, NOT_HELD, "conflict"
  end
  local request = claim.source.partition:request("progress", { job.id, context.identity.worker, claim.number, packed })
  local held, message, code = context.router:call(request)
  if held == 0 or code == "schema" then
    return nil, NOT_HELD, "conflict"
  elseif not held then
    return nil, message, code
  end
  return true
end

function JobBackend:log(job, message)
  local claim = self.context:find_claim(job._claim)
  if claim then
    self.context.claims:log(claim, job._position, job.id, job.attempt, message)
  end
end

function JobBackend:is_cancelled(job)
  local claim = self.context:find_claim(job._claim)
  return claim ~= nil and self.context.claims:cancelled(claim, job._position)
end

function JobBackend:is_stopping()
  return self.context:is_stopping()
end

function JobBackend:resolve(job, result)
  return self.runner:resolve(job, result)
end

function JobBackend:programs_of(job)
  return self.runner:programs_of(job)
end

function JobBackend:workflow_of(job)
  return self.runner:workflow_of(job)
end

return JobBackend
