-- What one call of `run` or `start` is to do, and has done. It outlives the loops that carry it out.
local ConfigRestorer = require("jobq.worker.config_restorer")

---@class jobq.Plan
---@field burst? boolean
---@field max_jobs number
---@field slots integer how many handlers may run at once
---@field started_at number
---@field config_restorer jobq.ConfigRestorer
---@field ran integer jobs, in the loops that have closed
---@field loop? jobq.Loop the one that is at work
---@field connected? boolean Redis has answered a sync
---@field failure? jobq.Failure why the run failed
---@field stopped? boolean
---@field finished? boolean the worker may be run again
local Plan = {}
Plan.__index = Plan

---@param worker jobq.Worker
---@param options {burst?: boolean, max_jobs?: integer}
---@return jobq.Plan
function Plan.new(worker, options)
  return setmetatable({
    burst = options.burst,
    max_jobs = options.max_jobs or math.huge,
    slots = worker._concurrency,
    started_at = os.time(),
    config_restorer = ConfigRestorer.new(worker),
    ran = 0,
  }, Plan)
end

---@param loop jobq.Loop?
function Plan:set_loop(loop)
  self.loop = loop
end

---@param slots integer
function Plan:set_slots(slots)
  self.slots = slots
end

---@param jobs integer
function Plan:count_runs(jobs)
  self.ran = self.ran + jobs
end

function Plan:note_connected()
  self.connected = true
end

---@param failure jobq.Failure?
function Plan:set_failure(failure)
  self.failure = failure
end

function Plan:stop()
  self.stopped = true
  if self.loop then
    self.loop:stop()
  end
end

function Plan:finish()
  self.finished = true
  self.loop = nil
end

return Plan
