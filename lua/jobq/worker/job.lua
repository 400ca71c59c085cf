-- The methods of the `job` that a handler gets.
local check = require("jobq.util.check")
local core = require("jobq.core")

local MAX_PROGRESS_BYTES = 64 * 1024

---@param shift jobq.Shift
---@return table metatable
return function(shift)
  local Job = {}
  Job.__index = Job

  ---@param job table
  ---@param value any
  local function progress(job, value)
    local packed, message, code = core.pack(value, "progress")
    if not packed then
      return nil, message, code
    elseif #packed > MAX_PROGRESS_BYTES then
      return nil, "progress is limited to 64 KiB", "too_big"
    end
    local claim, held = shift.claim, 0
    if claim then
      held, message, code =
        shift.router:call(claim.post.partition:request("progress", { job.id, shift.id, claim.number, packed }))
    end
    if held == 0 or code == "shape" then
      return nil, "the job is no longer this worker's: it has ended, was cancelled, or lost its lease", "conflict"
    elseif not held then
      return nil, message, code
    end
    return true
  end

  ---@return boolean
  local function cancelled()
    return shift.claim ~= nil and shift.hold:cancelled()
  end

  check.methods(Job, { progress = progress, cancelled = cancelled })
  return Job
end
