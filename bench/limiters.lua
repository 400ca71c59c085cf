-- How well a limiter is used with few and with many jobs waiting, and what that costs. Usage: bench/run limiters
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local loader = require("spec.support.loader")
local measure = require("bench.measure")
local figure = measure.figure

local SECONDS, WORK, WORKERS = 5, 0.02, 2
local CASES = {
  { name = "`concurrency = 4`", limits = "{ concurrency = 4 }", most = 4 / WORK },
  { name = "`rate = {200, 1}`", limits = "{ rate = { 200, 1 } }", most = 200 },
}
local HANDLER = [[
job:acquire(limiter)
local began = core.now()
jobq.sleep(%g)
note("worked", core.now() - began)]]

local lab = Lab.new()
lab:use(lab:start_server())

local function totals()
  local found = {}
  local fields = lab:redis("HGETALL", "jobq:{#limiters}:meta")
  for i = 1, #fields, 2 do
    found[fields[i]] = tonumber(fields[i + 1])
  end
  return { granted = found["granted:l"] or 0, waits = found["waits:l"] or 0, cpu = measure.cpu(lab), at = core.now() }
end

local function add_jobs(count)
  assert(lab.q:enqueue_many(Lab.numbered(count, { dedup = false })))
end

--- Keeps so many jobs waiting for a time, and returns the totals before and after.
local function keep_waiting(limiter, waiting)
  add_jobs(waiting)
  while limiter:stats().waiting < waiting do
    core.sleep(0.1)
  end
  assert(limiter:throttle(0))
  local before, added, began = nil, 0, core.now()
  repeat
    core.sleep(0.05)
    local now = totals()
    before = before or now.at > began + 1.5 and now or nil
    if now.granted > added then
      add_jobs(now.granted - added)
      added = now.granted
    end
  until before and now.at > before.at + SECONDS
  return before, totals()
end

local function run_case(case, waiting)
  lab:redis("FLUSHALL")
  local limiter, workers = lab.client:limiter("l", { concurrency = 1 }), {}
  assert(limiter:throttle(3600))
  for i = 1, WORKERS do
    local setup = ("limiter = client:limiter('l', %s)"):format(case.limits)
    workers[i] = lab:worker(HANDLER:format(WORK), { concurrency = 8, setup = setup })
  end
  local noted = #lab:notes("worked")
  local before, after = keep_waiting(limiter, waiting)
  for _, worker in ipairs(workers) do
    worker:kill()
  end
  local jobs, times = after.granted - before.granted, lab:notes("worked")
  local sum = 0
  for i = noted + 1, #times do
    sum = sum + times[i]
  end
  local stretch = case.name:find("concurrency") and sum / (#times - noted) / WORK or 1 -- A sleep ends a little late.
  local used = jobs / (after.at - before.at) / case.most * stretch
  return used, 1 + (after.waits - before.waits) / jobs, (after.cpu - before.cpu) / jobs * 1e6
end

local function count_round_trips()
  lab:redis("FLUSHALL")
  local limiter, calls = lab.client:limiter("l", { concurrency = 1, rate = { 1e6, 1 } }), 0
  add_jobs(1000)
  lab:drain(function(_, job)
    local before = loader.count_calls(lab.server)
    job:acquire(limiter)
    calls = calls + loader.count_calls(lab.server) - before
  end)
  return calls / 1000
end

measure.heading({ "limiter", "jobs waiting", "used", "starts a job", "Redis µs a job" })
for _, case in ipairs(CASES) do
  for _, waiting in ipairs({ 100, 100000 }) do
    local used, starts, cost = run_case(case, waiting)
    measure.row({ case.name, figure(waiting), ("%.0f%%"):format(used * 100), ("%.2f"):format(starts), figure(cost) })
  end
end
print(("\nA grant takes %.2f round trips."):format(count_round_trips()))
lab:close()
