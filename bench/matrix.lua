-- jobq beside a peer on each workload: bench/run matrix [ROUNDS [PATTERN [SETTING...]]]
-- PATTERN picks workloads by name. A setting is WORKERS@MILLISECONDS, the worker processes and their distance to Redis.
local Lab = require("spec.support.lab")
local measure = require("bench.measure")
local merged = require("spec.support.merged")
local trial = require("bench.matrix.trial")
local workloads = require("bench.matrix.workloads")
local figure, median = measure.figure, measure.median

local ROUNDS, PATTERN = tonumber(arg[1]) or 3, arg[2] or ""
local SETTINGS = arg[3] and { table.unpack(arg, 3) } or { "1@0", "4@0", "1@2", "4@2", "1@20", "4@20" }
local CONCURRENCIES = { 25, 100, 400, 1000 }

local lab = Lab.new()
lab:use(lab:start_server())

--- Finds the concurrency at which a peer is fastest in a setting.
local function tune(peer, setting)
  local best, fastest = nil, 0
  for _, concurrency in ipairs(CONCURRENCIES) do
    local rate = trial(lab, peer, { jobs = 4000, groups = 100, concurrency = concurrency }, setting).rate
    best, fastest = rate > fastest and concurrency or best, math.max(rate, fastest)
  end
  return best
end

local function compare(workload, setting)
  local peer, columns = workload.peer or "BullMQ", { {}, {}, {}, {}, {}, {} }
  setting[peer] = setting[peer] or tune(peer, setting)
  workload = merged(workload, { jobs = setting.port ~= lab.server.port and workload.distant_jobs or nil })
  -- More would let one process of several take all the jobs that compute.
  local tuned = merged({ concurrency = workload.compute and 4 or setting[peer] }, workload)
  for round = 1, ROUNDS do
    local ours, theirs = trial(lab, "jobq", workload, setting), trial(lab, peer, tuned, setting)
    for i, value in ipairs({
      ours.rate,
      theirs.rate,
      ours.rate / theirs.rate,
      ours.cpu,
      theirs.cpu,
      ours.cpu / theirs.cpu,
    }) do
      columns[i][round] = value
    end
  end
  local cells = { workload.name, peer .. ", " .. tuned.concurrency }
  for i, values in ipairs(columns) do
    cells[i + 2] = i % 3 == 0 and ("%.2f"):format(median(values)) or figure(median(values))
  end
  measure.row(cells)
end

io.stdout:setvbuf("line")
print(("Redis %s, medians of %d rounds"):format(lab:redis("INFO", "server"):match("_version:(%S+)"), ROUNDS))
for _, name in ipairs(SETTINGS) do
  local workers, distance = name:match("^(%d+)@(%d+)$")
  assert(workers, "a setting is WORKERS@MILLISECONDS, such as 4@20")
  local setting =
    { workers = tonumber(workers), port = distance == "0" and lab.server.port or lab:delay(distance).port }
  measure.heading({ name, "peer, its concurrency", "jobq, jobs/s", "peer", "ratio", "jobq, Redis µs", "peer", "ratio" })
  for _, workload in ipairs(workloads) do
    if workload.name:find(PATTERN) and (workload.only or name) == name then
      compare(workload, setting)
    end
  end
end
lab:close()
