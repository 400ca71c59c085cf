-- A job's log, for jobq log, and its history, for jobq show.
local connection = require("jobq.cli.connection")
local copies = require("jobq.inspect.copies")
local core = require("jobq.core")
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")

local story = { log = {} }

local FOLLOW_INTERVAL = 0.25

---@param job table
function story.print_history(job)
  local rows = {}
  for i, run in ipairs(job.history or {}) do
    local ended, message = output.time(run.ended_at), output.clip(run.error or "-", 120)
    rows[i] = { run.attempt, ended, run.outcome, run.worker or "-", run.step or "-", message }
  end
  if rows[1] then
    output.labelled_table("history", { ">ATTEMPT", "ENDED AT", "OUTCOME", "WORKER", "STEP", "ERROR" }, rows)
  end
end

function story.log.describe(command)
  command:usage("Usage: jobq log [--follow] [--json] [<queue>] <id>")
  command:argument("id", "The job's id. Without a queue before it, every queue is searched."):args("1-2"):target("job")
  command:flag("-f --follow", "Go on printing new lines until the job has ended.")
  output.describe(command)
end

--- Returns the position of the first line that comes after one, which may have been dropped since.
---@param lines jobq.LogLine[]
---@param last? jobq.LogLine
---@return integer
local function first_after(lines, last)
  for i = last and #lines or 0, 1, -1 do
    if last and lines[i].at == last.at and lines[i].message == last.message then
      return i + 1
    end
  end
  return 1
end

function story.log.run(args, options)
  local id = args.job[#args.job]
  local queue, last = connection.find_job(options, args.job[2] and args.job[1], id), nil
  local copy
  repeat
    local found, message, code = copies.log(queue, id, copy)
    if code == "not_found" or found and copy and found.copy ~= copy then
      return output.note("the job has ended, and left no record; its last lines stay only if it has 'keep'")
    end
    found = exit.unless(found, message, code) ---@cast found -nil
    copy = found.copy
    local lines = found.lines
    for i = first_after(lines, last), #lines do
      last = lines[i]
      output.result(args, last, "%s attempt %d: %s", output.time(last.at), last.attempt, last.message)
    end
    local goes_on = args.follow and copies.LIVE[found.state]
    core.sleep(goes_on and FOLLOW_INTERVAL or 0)
  until not goes_on
end

return story
