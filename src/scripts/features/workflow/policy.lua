-- A step's own options govern the failures in that step. If it has `attempts`, those failures are counted apart, in the
-- job's field jobq:step_failures, so that neither kind uses up the other's attempts.
local header = require("store.header")
local protocol = require("jobq.protocol.workflow")

local policy = {}

---@class jobq.script.Job
---@field step_failures? string

---@param job jobq.script.Job
---@param fields table those that the failure sets
---@return table? options
---@return number? failures
function policy.retry_rule(job, fields)
  local letters = protocol.parse_step_name(job.last_step or "") or ""
  local in_step = math.min(tonumber(job.step_failures) or 0, job.failures)
  if letters == "" and not job.step_failures then
    return nil
  end
  local own, inherited = header.parse("1||" .. letters .. "|"), job.header
  local pauses_from = (rawget(own, "backoff") or own.pauses) and own or inherited
  local options = {
    attempts = rawget(own, "attempts") or inherited.attempts,
    backoff = pauses_from.backoff,
    pauses = pauses_from.pauses,
    backoff_max = own.backoff_max or inherited.backoff_max,
  }
  if rawget(own, "attempts") then
    fields.step_failures = in_step + 1
    return options, in_step + 1
  end
  fields.step_failures = in_step > 0 and in_step
  return options, job.failures - in_step + 1
end

return policy
