-- Why a job that is live is not running, in sentences.
local copies = require("jobq.inspect.copies")
local explain = require("jobq.queue.explain")
local holds = require("jobq.queue.holds")

local reasons = { of_copy = explain.copy }

--- Why the job at a group's head does not run, if the group is stopped. The job is read only if it is the cause.
---@param queue any
---@param state jobq.GroupState
---@return {text?: string, job?: jobq.Copy}?
---@return string? message
---@return string? code
function reasons.of_head(queue, state)
  if state.held and state.running > 0 then
    return { text = "It is running, and the rest of its group waits for it." }
  elseif state.held then
    local found, message, code = copies.of(queue, state.head)
    if not found then
      return nil, message, code
    end
    for _, job in ipairs(found) do
      if job.state == "delayed" or job.state == "blocked" then
        return { text = holds.of_record(job).message, job = job }
      end
    end
  end
  local hold = holds.of_group(state, state.head)
  return { text = hold and hold.message }
end

return reasons
