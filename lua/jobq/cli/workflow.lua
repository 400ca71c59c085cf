-- What jobq show says of a job's checkpoints, signals and undos.
local checkpoints = require("jobq.inspect.checkpoints")
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")

local workflow = {}

local MAX_SHOWN, MAX_VALUE_WIDTH = 100, 100

--- Gives a record's latest checkpoints their values, and names the step that has failed.
---@param queue any
---@param job table
function workflow.add_values(queue, job)
  job.failed_step = checkpoints.failed_step(job)
  for _, row in ipairs((exit.unless(checkpoints.latest(queue, job, MAX_SHOWN, true)))) do
    job.checkpoints[row.number].value = row.value
    job.checkpoints[row.number].signal = row.signal
  end
end

---@param all table[]
local function print_checkpoints(all)
  local rows = {}
  for number = math.max(#all - MAX_SHOWN, 0) + 1, #all do
    local entry = all[number]
    local value = type(entry.value) == "nil" and "" or json.encode(entry.value)
    value = output.clip((entry.signal and entry.signal .. ": " or "") .. value, MAX_VALUE_WIDTH)
    table.insert(rows, { number, entry.key, entry.kind, entry.state, output.time(entry.ended_at), value })
  end
  output.labelled_table("checkpoints", { ">#", "KEY", "KIND", "STATE", "ENDED AT", "VALUE" }, rows)
end

---@param job table
function workflow.print(job)
  if job.checkpoints then
    print_checkpoints(job.checkpoints)
  end
  if job.undos then
    local rows = {}
    for i, undo in ipairs(job.undos) do
      rows[i] = { undo.key, undo.state, undo.queue, undo.id }
    end
    output.labelled_table("undos", { "KEY", "STATE", "QUEUE", "ID" }, rows)
  end
end

return workflow
