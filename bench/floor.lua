-- What a hand-written version costs Redis on jobq's keys, beside jobq and a peer: bench/run floor [ROUNDS [PATTERN]]
-- Redis runs one command at a time, so its time for a job that is being run bounds the workers' rate.
local Lab = require("spec.support.lab")
local measure = require("bench.measure")
local merged = require("spec.support.merged")
local trial = require("bench.matrix.trial")
local workloads = require("bench.matrix.workloads")

local ROUNDS, PATTERN = tonumber(arg[1]) or 3, arg[2] or ""

local lab = Lab.new()
lab:use(lab:start_server())
local setting = { workers = 1, port = lab.server.port }

io.stdout:setvbuf("line")
measure.heading({ "÷ the peer's", "Redis's CPU: jobq", "by hand", "rate: jobq", "by hand, at most" })
for _, workload in ipairs(workloads) do
  if workload.floor and workload.name:find(PATTERN) then
    local columns, cells = { {}, {}, {}, {} }, { workload.name }
    local tuned = merged({ concurrency = workload.compute and 4 or 100 }, workload)
    for round = 1, ROUNDS do
      local ours, floor = trial(lab, "jobq", workload, setting), trial(lab, "floor", workload, setting)
      local theirs = trial(lab, workload.peer or "BullMQ", tuned, setting)
      local most = math.min(floor.jobs / floor.work.redis, 1 / (workload.compute or 0))
      columns[1][round] = ours.cpu / theirs.cpu
      columns[2][round] = floor.cpu / theirs.cpu
      columns[3][round] = ours.rate / theirs.rate
      columns[4][round] = most / theirs.rate
    end
    for i, values in ipairs(columns) do
      cells[i + 1] = ("%.2f"):format(measure.median(values))
    end
    measure.row(cells)
  end
end
lab:close()
