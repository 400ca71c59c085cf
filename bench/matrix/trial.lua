-- One run of one peer on one workload, on an empty Redis.
--
-- A peer is a program `PEER MODE PORT WORKLOAD GATE`, where WORKLOAD is JSON. In the mode `fill` it enqueues the jobs,
-- and prints "filled COUNT". In the mode `work` it prints "ready", starts once the file GATE exists, and from time to
-- time prints "done COUNT TIME": the jobs that it has finished and removed, and the monotonic time of the last.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local json = require("dkjson")
local measure = require("bench.measure")
local merged = require("spec.support.merged")

local PROGRAMS = {
  jobq = { "lua5.4", "bench/matrix/jobq.lua" },
  floor = { "lua5.4", "bench/matrix/floor.lua" },
  BullMQ = { "node", "build/bench/matrix/bullmq.js" },
  GroupMQ = { "node", "build/bench/matrix/groupmq.js" },
}
local PATIENCE = 300

---@return integer done
---@return number last
local function read_progress(workers)
  local done, last = 0, 0
  for _, worker in ipairs(workers) do
    local output = worker:output()
    local count, time = output:match(".*done (%d+) ([%d.]+)\n")
    assert(count or not worker:ended() or worker:output() ~= output, output)
    done, last = done + (tonumber(count) or 0), math.max(last, tonumber(count or 0) > 0 and tonumber(time) or 0)
  end
  return done, last
end

---@class bench.Trial
---@field rate number jobs a second for the workers
---@field cpu number Redis's µs a job, from enqueue to trim
---@field jobs integer
---@field work {redis: number, commandstats: string, output: string} once the workers had started: Redis's CPU seconds
--- and its commands, and what the first worker printed

---@class bench.Setting
---@field workers integer
---@field port integer that of Redis, or of a proxy in front of it
---@field meter? fun(lab: table): number reads what Redis has spent, in place of its CPU seconds

---@param lab table
---@param peer string
---@param workload table
---@param setting bench.Setting
---@return bench.Trial
return function(lab, peer, workload, setting)
  workload = merged({ jobs = 10000 }, workload)
  local gate, total = lab:path(".gate"), workload.jobs * (1 + (workload.children or 0))
  local meter = setting.meter or measure.cpu
  local function start(mode, port)
    return lab:spawn({ PROGRAMS[peer][1], PROGRAMS[peer][2], mode, tostring(port), json.encode(workload), gate })
  end
  lab:redis("FLUSHALL")
  local cpu, producer, workers = meter(lab), start("fill", lab.server.port), {}
  producer:wait(PATIENCE)
  assert(tonumber(producer:output():match("filled (%d+)")) == workload.jobs, producer:output())
  for i = 1, setting.workers do
    workers[i] = start("work", setting.port)
  end
  for _, worker in ipairs(workers) do
    worker:await_lines()
  end
  core.sleep(0.1) -- Delayed jobs are due by then.
  lab:redis("CONFIG", "RESETSTAT")
  local filled, began, done, last = meter(lab), core.now(), 0, 0
  Lab.write(gate, "")
  while done < total and core.now() < began + PATIENCE do
    core.sleep(0.05)
    done, last = read_progress(workers)
  end
  local ended, commandstats = meter(lab), lab:redis("INFO", "commandstats")
  for _, worker in ipairs(workers) do
    worker:kill()
  end
  assert(done == total, ("%s finished %d jobs of %d"):format(peer, done, total))
  assert(peer ~= "jobq" or lab.client:queue("bench"):stats().totals.done == total, "Redis counts otherwise")
  local work = { redis = ended - filled, commandstats = commandstats, output = workers[1]:output() }
  return { rate = total / (last - began), cpu = (ended - cpu) / total * 1e6, jobs = total, work = work }
end
