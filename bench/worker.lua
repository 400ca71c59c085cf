-- The worker alone: handlers that wait, many queues, a distant Redis, and many workers. Usage: bench/run worker
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local core = require("jobq.core")
local measure = require("bench.measure")
local resident_kib = require("spec.support.resident_kib")
local figure = measure.figure

-- Registers a handler that spends its time as told, and writes the time from the first start to the last end.
local TIMED = [[
local left, first = %d, nil
worker:handle("job", function()
  first = first or core.now()
  %s
  left = left - 1
  if left == 0 then
    local file = assert(io.open(%q, "w"))
    file:write(core.now() - first, "\n")
    file:close()
  end
end)
]]
local IN_NGINX = [[init_worker_by_lua_block {
  local app = require("app")
  local jobq, core, worker = app.jobq, app.core, app.client:worker({ queues = { "q" }, concurrency = %d })
  %s
  assert(worker:start())
}]]

--- Runs a case on a Redis of its own.
local function with_lab(case, ...)
  local lab = Lab.new()
  lab:use(lab:start_server())
  local results = { case(lab, ...) }
  lab:close()
  return table.unpack(results)
end

local function names(count)
  local queues = {}
  for i = 1, count do
    queues[i] = i < count and "q" .. i or "q"
  end
  return queues
end

--- Returns the share of the ideal rate, as a percentage, that a worker reaches over about three seconds.
local function share_of_ideal(lab, case)
  local count, path = math.floor(3 / case.seconds) * case.concurrency, lab:path()
  local setup = TIMED:format(count, case.body:format(case.seconds), path)
  assert(lab.q:enqueue_many(Lab.numbered(count)))
  if case.in_nginx then
    Nginx.start(lab, { http = "lua_max_running_timers 1024;" .. IN_NGINX:format(case.concurrency, setup) })
  else
    local client = case.distance and { url = lab:delay(case.distance).url }
    lab:worker("", { concurrency = case.concurrency, setup = setup, client = client })
  end
  core.sleep(3)
  lab:await_stat("done", count)
  return ("%.0f%%"):format(100 * count * case.seconds / case.concurrency / tonumber(Lab.read(path)))
end

local function kib_for_each_waiting_handler(lab, interpreter)
  local worker = lab:worker("jobq.sleep(600)", { concurrency = 5000, interpreter = { interpreter } })
  lab:await_stat("workers", 1)
  local idle = resident_kib(worker.pid, "VmRSS")
  assert(lab.q:enqueue_many(Lab.numbered(5000)))
  Lab.eventually(function()
    return lab.client:workers()[1].running == 5000
  end)
  return figure((resident_kib(worker.pid, "VmRSS") - idle) / 5000) .. " KiB"
end

--- The median and the longest time from an enqueue to the start, for jobs that come while the workers are idle.
local function start_delays(lab)
  local delays = {}
  for i = 1, 9 do
    core.sleep(0.37)
    local sent = core.now()
    assert(lab.q:enqueue("job", { n = i }))
    delays[i] = (lab:await_notes("start", i)[i] - sent) * 1000
  end
  return ("starts after %s ms, at worst %s"):format(
    figure(measure.median(delays)),
    figure(measure.percentile(delays, 1))
  )
end

local function last_of_many_queues(lab)
  lab:worker([[note("start", core.now())]], { queues = names(200), client = { url = lab:delay(20).url } })
  lab:await_stat("workers", 1)
  return start_delays(lab)
end

local function idle_workers(lab)
  local before = select(2, lab:redis("CLIENT", "LIST"):gsub("\n", ""))
  for _ = 1, 10 do
    lab:worker([[note("start", core.now())]], { queues = names(100) })
  end
  lab:await_stat("workers", 10)
  core.sleep(2)
  local cpu = measure.cpu(lab)
  core.sleep(15)
  cpu = (measure.cpu(lab) - cpu) / 15
  local connections = (select(2, lab:redis("CLIENT", "LIST"):gsub("\n", "")) - before) / 10
  return ("%.1f connections each, %.1f%% of a Redis core; a job %s"):format(connections, cpu * 100, start_delays(lab))
end

local function slow_jobs_after_fast_ones(lab)
  for _ = 1, 30 do
    lab:worker([[if job.name == "slow" then note("start", core.now()) core.sleep(5) end]])
  end
  lab:await_stat("workers", 30)
  local jobs = Lab.numbered(20030)
  for i = 20001, #jobs do
    jobs[i][1] = "slow"
  end
  assert(lab.q:enqueue_many(jobs))
  core.sleep(1)
  local starts = lab:await_notes("start", 30)
  return ("the slow ones start within %.2f s"):format(starts[30] - starts[1])
end

local function large_results(lab)
  assert(lab.q:enqueue_many(Lab.numbered(1000, { keep = 60 })))
  local worker = lab:worker([[return ("x"):rep(2 ^ 20)]])
  lab:await_stat("done", 1000)
  return ("the worker peaks at %.0f MiB"):format(resident_kib(worker.pid, "VmHWM") / 1024)
end

io.stdout:setvbuf("line")
measure.heading({ "share of the ideal rate", "concurrency 10", "100", "500" })
for _, in_nginx in ipairs({ false, true }) do
  for _, seconds in ipairs({ 0.02, 0.2 }) do
    local cells =
      { ("handlers wait %d ms, %s"):format(math.floor(seconds * 1000), in_nginx and "in nginx" or "on cqueues") }
    for i, concurrency in ipairs({ 10, 100, 500 }) do
      local case = { body = "jobq.sleep(%g)", seconds = seconds, concurrency = concurrency, in_nginx = in_nginx }
      cells[i + 1] = with_lab(share_of_ideal, case)
    end
    measure.row(cells)
  end
end

local COMPUTE = "local deadline = core.now() + %g repeat until core.now() >= deadline"
measure.heading({ "case", "result" })
measure.row({ "memory for each of 5,000 waiting handlers, Lua 5.4", with_lab(kib_for_each_waiting_handler, "lua5.4") })
measure.row({ "the same on LuaJIT", with_lab(kib_for_each_waiting_handler, "luajit") })
measure.row({
  "1 ms handlers, one at a time, Redis 20 ms away",
  with_lab(share_of_ideal, { body = COMPUTE, seconds = 0.001, concurrency = 1, distance = 20 }) .. " of the ideal rate",
})
measure.row({ "a job on the last of 200 queues, Redis 20 ms away", with_lab(last_of_many_queues) })
measure.row({ "10 idle workers on 100 queues", with_lab(idle_workers) })
measure.row({ "30 workers get 20,000 empty jobs, then 30 slow ones", with_lab(slow_jobs_after_fast_ones) })
measure.row({ "1,000 kept results of 1 MiB", with_lab(large_results) })
