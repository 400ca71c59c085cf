-- A copy's log, and its history of runs that did not succeed. Both are fields of its hash, so they go where that goes.
-- protocol/story.lua has their forms.
local protocol = require("jobq.protocol.story")

local story = {}

--- Adds a run's lines to a copy's log. The field jobq:logged has the run and the number of the last line that came, so
--- a line that is sent twice is added once.
---@param job jobq.script.Job
---@param run string names it
---@param sent {lines: string, count: number, last: number}
function story.add_lines(job, run, sent)
  local stored, logged = unpack(redis.call("HMGET", job.key, "jobq:log", "jobq:logged"))
  local last_run, known = (logged or ""):match("^(.*) (%d+)$")
  local fresh = last_run == run and math.min(sent.last - known, sent.count) or sent.count
  if fresh <= 0 then
    return
  end
  local at, high, low = 1, (stored or ""):byte(2, 3)
  for _ = 1, sent.count - fresh do
    at = protocol.next_line(sent.lines, at)
  end
  local lines = (low and stored:sub(protocol.LIST_HEADER + 1) or "") .. sent.lines:sub(at)
  local log = protocol.to_log(lines, (low and high * 256 + low or 0) + fresh)
  redis.call("HSET", job.key, "jobq:log", log, "jobq:logged", string.format("%s %d", run, sent.last))
end

--- Returns a copy's history with the run that ends in this call.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param outcome "failed"|"timeout"|"crashed"|"interrupted"
---@param message? string
---@return string
function story.with_run(call, job, outcome, message)
  local step = job.last_step and job.last_step:match("|(.*)") or false
  local run =
    { job.failures + 1, call.now, job.worker or false, outcome, message and protocol.cut_error(message) or false, step }
  local is_readable, runs = false, nil
  if job.history then
    is_readable, runs = pcall(cmsgpack.unpack, job.history)
  end
  if not (is_readable and type(runs) == "table") then
    return cmsgpack.pack({ run })
  elseif runs[protocol.MAX_RUNS] then
    table.remove(runs, 1)
  end
  runs[#runs + 1] = run
  return cmsgpack.pack(runs)
end

--- Adds to some fields those that carry a copy's story over to another.
---@param job jobq.script.Job
---@param fields table
function story.pass_on(job, fields)
  fields.history = fields.history or job.history
  fields.log = redis.call("HGET", job.key, "jobq:log") or nil
end

return story
