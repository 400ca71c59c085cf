-- Where the time of a job goes on each workload of the matrix, with one worker and Redis on loopback:
-- bench/run profile [ROUNDS [PATTERN]]
local Lab = require("spec.support.lab")
local measure = require("bench.measure")
local trial = require("bench.matrix.trial")
local workloads = require("bench.matrix.workloads")

local ROUNDS, PATTERN = tonumber(arg[1]) or 5, arg[2] or ""
local OUTSIDE_SCRIPTS = { fcall = true, hgetall = true, ["function"] = true, info = true, config = true }

-- stylua: ignore
local COLUMNS = {
  "on the clock", "worker's CPU", "Redis's CPU", "of that: scripts' commands", "scripts' Lua",
  "reading details and I/O", "enqueue, Redis's CPU", "commands a job", "jobs a script call",
}

--- Returns the µs of a job for each column, and the two counts. Redis's time for a script includes its commands.
---@param result bench.Trial
---@return number[]
local function split(result)
  local jobs, work, in_commands, commands = result.jobs, result.work, 0, 0
  for name, calls, microseconds in work.commandstats:gmatch("cmdstat_(%a+)[^:]*:calls=(%d+),usec=(%d+)") do
    commands, in_commands = commands + calls, in_commands + (OUTSIDE_SCRIPTS[name] and 0 or microseconds)
  end
  local scripts, in_scripts = work.commandstats:match("cmdstat_fcall:calls=(%d+),usec=(%d+)")
  local redis = work.redis * 1e6 / jobs
  return {
    1e6 / result.rate,
    work.output:match("cpu (%S+)") * 1e6 / jobs,
    redis,
    in_commands / jobs,
    (in_scripts - in_commands) / jobs,
    redis - in_scripts / jobs,
    result.cpu - redis,
    commands / jobs,
    jobs / scripts,
  }
end

local lab = Lab.new()
lab:use(lab:start_server())
io.stdout:setvbuf("line")
measure.heading({ "µs a job", table.unpack(COLUMNS) })
for _, workload in ipairs(workloads) do
  if workload.name:find(PATTERN) then
    local columns, cells = {}, { workload.name }
    for round = 1, ROUNDS do
      for i, value in ipairs(split(trial(lab, "jobq", workload, { workers = 1, port = lab.server.port }))) do
        columns[i] = columns[i] or {}
        columns[i][round] = value
      end
    end
    for i, values in ipairs(columns) do
      cells[i + 1] = measure.figure(measure.median(values))
    end
    measure.row(cells)
  end
end
lab:close()
