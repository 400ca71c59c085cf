-- Signals and the outbox, each beside what it should be near. Usage: bench/run signals
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local outbox = require("jobq.outbox")
local figure, median = measure.figure, measure.median

local SAMPLES, WAITERS, IDLE_SECONDS, ROWS, ROUNDS = 200, 100000, 5, 100000, 5

local lab = Lab.new()
lab:use(lab:start_server())
lab:redis("CONFIG", "SET", "slowlog-log-slower-than", 1000)
lab:redis("CONFIG", "SET", "slowlog-max-len", 100000)

local HANDLER = [[
if args.name then job:receive("wait", args.name, { timeout = 86400 }) end
if not args.quiet then note("began", ("%.6f"):format(core.now())) end]]

local function time_until_start(act)
  local count = #lab:notes("began")
  core.sleep(0.01)
  local began = core.now()
  assert(act())
  core.sleep(0.005)
  return (lab:await_notes("began", count + 1)[count + 1] - began) * 1000
end

local function compare_latency()
  local new, resumed = {}, {}
  for n = 1, SAMPLES do
    assert(lab.q:enqueue("job", { name = "s" .. n }))
    new[n] = time_until_start(function()
      return lab.q:enqueue("job", { n = n })
    end)
    resumed[n] = time_until_start(function()
      return lab.q:signal("s" .. n)
    end)
  end
  local title = "ms until an idle worker runs a new job, and one that a signal resumes"
  measure.row({ title, figure(median(new)), figure(median(resumed)), ("%.2f"):format(median(resumed) / median(new)) })
end

local function idle_cpu()
  local before = measure.cpu(lab)
  core.sleep(IDLE_SECONDS)
  return (measure.cpu(lab) - before) / IDLE_SECONDS * 1000
end

local function compare_waiters()
  local without, jobs = idle_cpu(), {}
  for n = 1, WAITERS do
    jobs[n] = { "job", { name = "all", n = n, quiet = true } }
  end
  assert(lab.q:enqueue_many(jobs))
  while lab.q:stats().blocked < WAITERS do
    core.sleep(0.2)
  end
  core.sleep(1)
  local with, title = idle_cpu(), "ms of Redis CPU in an idle second, with no job and with 100,000 that wait"
  measure.row({ title, figure(without), figure(with), ("%.2f"):format(with / without) })
  measure.longest_script(lab)
  local began = core.now()
  assert(lab.q:signal("all"))
  repeat
    core.sleep(0.2)
    local stats = assert(lab.q:stats())
  until stats.blocked + stats.waiting + stats.running == 0
  return core.now() - began, measure.longest_script(lab)
end

--- The rows are in memory, so that the time is the relay's and not a database's.
local function compare_relay()
  local direct, relayed, ratios, jobs, rows = {}, {}, {}, {}, {}
  for n = 1, ROWS do
    jobs[n] = { "job", { user = n, kind = "pdf", pages = 7 } }
    rows[n] = { key = n, line = assert(lab.q:prepare(jobs[n][1], jobs[n][2])) }
  end
  local function rate(act)
    lab:redis("FLUSHALL")
    collectgarbage()
    local began = core.now()
    assert(act())
    local seconds = core.now() - began
    assert(lab.q:stats().waiting == ROWS)
    return ROWS / seconds
  end
  for round = 1, ROUNDS do
    local first, callbacks = 1, { reject = error }
    function callbacks.read(limit)
      return table.move(rows, first, math.min(first + limit - 1, ROWS), 1, {})
    end
    function callbacks.delete(keys)
      first = first + #keys
    end
    direct[round] = rate(function()
      return lab.q:enqueue_many(jobs)
    end)
    relayed[round] = rate(function()
      return outbox.relay(lab.client, callbacks)
    end)
    ratios[round] = relayed[round] / direct[round]
  end
  local title = "jobs a second through enqueue_many, and through the relay"
  measure.row({ title, figure(median(direct)), figure(median(relayed)), ("%.2f"):format(median(ratios)) })
end

measure.heading({ "", "first", "second", "ratio" })
compare_relay()
if arg[1] ~= "relay" then
  lab:redis("FLUSHALL")
  lab:worker(HANDLER)
  compare_latency()
  local seconds, longest = compare_waiters()
  print(("\nOne signal had 100,000 jobs done in %.1f s. The longest script took %.1f ms."):format(seconds, longest))
end
lab:close()
