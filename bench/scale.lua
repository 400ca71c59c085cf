-- How jobq's costs change with scale: bench/run scale [NAME...], the names being those in ORDER.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local resident_kib = require("spec.support.resident_kib")
local figure, median, row = measure.figure, measure.median, measure.row

local ORDER = { "depth", "settle", "size", "delay", "recovery", "worker" }
local MILLION = 1000000

local lab, serial = Lab.new(), 0
lab:use(lab:start_server())

local function fill(q, count, options, blob)
  local ids
  for first = 1, count, 1000 do
    local jobs = {}
    for i = 1, math.min(1000, count - first + 1) do
      serial = serial + 1
      jobs[i] = { "job", { user = serial, kind = blob or "pdf", pages = 7 }, options }
    end
    ids = assert(q:enqueue_many(jobs))
  end
  return ids
end

local function drain(name, count, handler)
  local worker = lab.client:worker({ queues = { name } }):handle("job", handler or function() end)
  return assert(worker:run({ burst = not count, max_jobs = count }))
end

--- Microseconds a job from enqueue to trim: of Redis's CPU, and on the clock.
local function cost(q, count, options, blob)
  local cpu, started = measure.cpu(lab), core.now()
  fill(q, count, options, blob)
  assert(drain(q.name, count) == count)
  return (measure.cpu(lab) - cpu) / count * 1e6, (core.now() - started) / count * 1e6
end

--- Takes turns between two ways of measuring, and prints the medians and the median ratio.
local function compare(title, rounds, first, second)
  local a, b, ratios = {}, {}, {}
  for i = 1, rounds do
    a[i], b[i] = first(i), second(i)
    ratios[i] = b[i] / a[i]
  end
  row({ title, figure(median(a)), figure(median(b)), ("%.2f"):format(median(ratios)) })
end

local function timed(action)
  return function(i)
    local started = core.now()
    assert(action(i))
    return (core.now() - started) * 1e6
  end
end

local sections = {}

function sections.depth()
  local unmarked = { dedup = 0 } -- or the markers' expiry would land in whichever measurement came 10 s later
  local small, medium, large = lab.client:queue("small"), lab.client:queue("medium"), lab.client:queue("large")
  fill(medium, MILLION / 10, unmarked)
  fill(large, MILLION / 2, unmarked)
  local ids = { [large] = fill(large, 1000, unmarked), [small] = fill(small, 1000, unmarked) }
  fill(large, MILLION / 2, unmarked)

  measure.heading({ "µs a call", "1,000 waiting", "a million", "ratio" })
  for _, call in ipairs({ "get", "stats", "cancel" }) do
    local function on(q)
      return timed(function(i)
        return q[call](q, ids[q][300 + i])
      end)
    end
    compare(call, 400, on(small), on(large))
  end

  local pinger = lab:lua(([[
    local Lab, worst = require("spec.support.lab"), 0
    while not os.rename(DIR .. "/purged", DIR .. "/purged") do
      local started = core.now()
      assert(Lab.ask({ socket = %q }, "PING"))
      worst = math.max(worst, core.now() - started)
      core.sleep(0.001)
    end
    note("worst", worst)
  ]]):format(lab.server.socket))
  local started, purged = core.now(), assert(large:purge("waiting"))
  local seconds = core.now() - started
  lab:release("purged")
  pinger:wait()
  print(
    ("\npurge: %d jobs in %.1f s; the slowest PING meanwhile took %.1f ms"):format(
      purged,
      seconds,
      lab:notes("worst")[1] * 1e3
    )
  )

  fill(large, MILLION, unmarked)
  measure.heading({ "", "100,000 waiting", "a million", "ratio" })
  for i, title in ipairs({ "Redis µs a job", "µs a job on the clock" }) do
    local function on(q)
      return function()
        return (select(i, cost(q, 20000, unmarked)))
      end
    end
    compare(title, 7, on(medium), on(large))
  end
end

function sections.settle()
  local empty = measure.memory(lab)
  for _ = 1, 10 do
    fill(lab.q, MILLION / 10)
    drain("q", nil, function(args)
      return args.user % 100 ~= 0, "one in a hundred"
    end)
  end
  Lab.eventually(function()
    drain("q", nil, function(args)
      return args.user % 100 ~= 0, "one in a hundred"
    end)
    return lab.q:stats().delayed == 0 and not lab:redis("INFO", "keyspace"):find("expires=[1-9]")
  end, 120)
  local stats, megabytes = lab.q:stats(), (measure.memory(lab) - empty) / 1e6
  print(
    ("\nsettled: %d done, %d dead; %d keys and %.1f MB remain"):format(
      stats.totals.done,
      stats.dead,
      lab:redis("DBSIZE"),
      megabytes
    )
  )
end

function sections.size()
  measure.heading({ "job size", "Redis µs a job", "µs a job on the clock", "the last, for each KiB" })
  for _, kib in ipairs({ 1, 16, 128, 1024 }) do
    local cpu, clock = {}, {}
    for i = 1, 3 do
      cpu[i], clock[i] = cost(lab.q, math.min(10000, 131072 / kib), nil, ("x"):rep(kib * 1024))
    end
    row({ kib .. " KiB", figure(median(cpu)), figure(median(clock)), figure(median(clock) / kib) })
  end
end

function sections.delay()
  local worker, late = lab:worker([[note("late", core.now() - args.due)]]), {}
  lab:await_stat("workers", 1)
  for i = 1, 100 do
    assert(lab.q:enqueue("job", { due = core.now() + i % 7 / 5 + 0.01 }, { delay = i % 7 / 5 + 0.01 }))
    core.sleep(0.037)
  end
  for i, seconds in ipairs(lab:await_notes("late", 100)) do
    late[i] = seconds * 1e3
  end
  worker:kill()
  print(
    ("\ndelayed jobs start late by %.1f ms (median), %.1f ms (worst of 100)"):format(
      median(late),
      measure.percentile(late, 1)
    )
  )
end

function sections.recovery()
  local body, leases = [[note("start", core.now()) await("never")]], {}
  for i = 1, 5 do
    lab:redis("FLUSHALL")
    local first = lab:worker(body, { lease = 1 })
    assert(lab.q:enqueue("job"))
    lab:await_notes("start", 2 * i - 1)
    local second = lab:worker(body, { lease = 1 })
    core.sleep(0.3 + i * 0.05)
    local killed = core.now()
    first:kill()
    leases[i] = lab:await_notes("start", 2 * i)[2 * i]:match("%S+") - killed
    second:kill()
  end
  print(("\na killed worker's job starts again after %.2f leases (worst of 5)"):format(measure.percentile(leases, 1)))
end

function sections.worker()
  local worker = lab:worker("")
  for sent = 100000, 10 * MILLION, 100000 do
    fill(lab.q, 100000, { dedup = 0 })
    lab:await_stat("done", sent)
  end
  local peak = resident_kib(worker.pid, "VmHWM")
  worker:kill()
  print(("\na worker's peak memory over ten million jobs: %.1f MB"):format(peak * 1024 / 1e6))
end

for _, name in ipairs(arg[1] and arg or ORDER) do
  lab:redis("FLUSHALL")
  sections[name]()
end
lab:close()
