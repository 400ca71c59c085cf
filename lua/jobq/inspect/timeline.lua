-- What has happened to a job, in order: its enqueue, its runs that did not succeed, its checkpoints and its end.
local checkpoints = require("jobq.inspect.checkpoints")

local MAX_CHECKPOINTS = 50

--- It has one of `run` and `checkpoint`, or else is about the whole job.
---@class jobq.Moment
---@field at? number nothing for what is still under way
---@field state string
---@field run? jobq.PastRun
---@field checkpoint? jobq.ShownCheckpoint
---@field undo? jobq.UndoRecord that of the checkpoint

--- Puts the runs among the checkpoints, which stay in their order. One that is not over comes after every run.
---@param moments jobq.Moment[]
---@param runs jobq.PastRun[]
---@param shown jobq.ShownCheckpoint[]
---@param undos table<string, jobq.UndoRecord> by key
local function merge(moments, runs, shown, undos)
  local taken = 0
  local function add_runs_until(time)
    while runs[taken + 1] and runs[taken + 1].ended_at <= time do
      taken = taken + 1
      table.insert(moments, { at = runs[taken].ended_at, state = runs[taken].outcome, run = runs[taken] })
    end
  end
  for _, entry in ipairs(shown) do
    local is_open = entry.state == "waiting" or entry.state == "running" or entry.state == "failed"
    add_runs_until(entry.kind ~= "undo" and entry.ended_at or is_open and math.huge or 0)
    table.insert(moments, { at = entry.ended_at, state = entry.state, checkpoint = entry, undo = undos[entry.key] })
  end
  add_runs_until(math.huge)
end

---@param queue any
---@param job jobq.Record
---@param with_values boolean see checkpoints.latest
---@return jobq.Moment[]|{left_out: integer}|nil moments with the number of earlier checkpoints that they lack
---@return string? message
---@return string? code
return function(queue, job, with_values)
  local shown, message, code = checkpoints.latest(queue, job, MAX_CHECKPOINTS, with_values)
  if not shown then
    return nil, message, code
  end
  local moments, undos = { { at = job.enqueued_at, state = "enqueued" } }, {}
  for _, undo in ipairs(job.undos or {}) do
    undos[undo.key] = undo
  end
  merge(moments, job.history or {}, shown, undos)
  if job.ended_at or job.state == "running" then
    table.insert(moments, { at = job.ended_at or job.fetched_at, state = job.state })
  end
  moments.left_out = #(job.checkpoints or {}) - #shown
  return moments
end
