-- Redis's instructions for a job on each workload of the matrix: bench/run instructions [PATTERN]
-- This is the measure to tune by, since noise hides a gain of a few percent in a time.
local Lab = require("spec.support.lab")
local callgrind = require("bench.callgrind")
local measure = require("bench.measure")
local merged = require("spec.support.merged")
local trial = require("bench.matrix.trial")
local workloads = require("bench.matrix.workloads")

local PATTERN = arg[1] or ""
local JOBS = 5000

local lab = Lab.new()
callgrind.start_server(lab)
local setting = { workers = 1, port = lab.server.port, meter = callgrind.count }
trial(lab, "jobq", { jobs = 10 }, setting) -- This loads the scripts.

io.stdout:setvbuf("line")
measure.heading({ "Redis's instructions a job", "to enqueue", "to run", "in all" })
for _, workload in ipairs(workloads) do
  -- Callgrind slows Redis down fifty times, which would change the workloads whose handlers take time.
  if workload.name:find(PATTERN) and not (workload.compute or workload.wait) then
    local jobs = math.floor(JOBS / (workload.children or 1))
    local result = trial(lab, "jobq", merged(workload, { jobs = jobs }), setting)
    local in_all = result.cpu / 1e6
    local to_run = result.work.redis / result.jobs
    measure.row({ workload.name, measure.figure(in_all - to_run), measure.figure(to_run), measure.figure(in_all) })
  end
end
lab:close()
