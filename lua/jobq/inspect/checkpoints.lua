-- A job's latest checkpoints with their values, for display.
local json = require("jobq.util.json")
local workflow_record = require("jobq.queue.workflow_record")

local checkpoints = { failed_step = workflow_record.failed_step }

---@class jobq.ShownCheckpoint
---@field number integer
---@field key string
---@field kind string
---@field state string
---@field ended_at? number
---@field value? any
---@field signal? string the name that a receive has heard

local HAS_NO_VALUE = { running = true, waiting = true, timeout = true, cancelled = true, failed = true }

--- Redis gives the values of an id's live or newest copy, so another copy is shown without them.
---@param queue jobq.Queue|{checkpoint: function}
---@param job jobq.Record
---@param most integer
---@param with_values boolean
---@return jobq.ShownCheckpoint[]? shown
---@return string? message
---@return string? code
function checkpoints.latest(queue, job, most, with_values)
  local shown, all = {}, job.checkpoints or {}
  for number = math.max(#all - most, 0) + 1, #all do
    local entry = all[number]
    local row = { number = number, key = entry.key, kind = entry.kind, state = entry.state, ended_at = entry.ended_at }
    local has_value = entry.kind == "undo" or entry.kind ~= "sleep" and not HAS_NO_VALUE[entry.state]
    if with_values and has_value and number <= #(job.steps or {}) then
      local value, name, code = queue:checkpoint(job.id, entry.key)
      if code and code ~= "not_found" and code ~= "conflict" then -- The job may have ended, or been retried, since.
        return nil, name, code
      end
      row.value = value
      row.signal = not code and name or nil
    end
    if entry.kind == "undo" and row.value then
      row.value = { queue = row.value.queue, name = row.value.name, args = json.object(row.value.args) }
    end
    table.insert(shown, row)
  end
  return shown
end

return checkpoints
