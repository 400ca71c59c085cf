-- Runs the chaos run's mixed jobs as fast as the workers take them, with no faults, and checks that the workers' memory
-- and descriptors and Redis's keys stay flat. See docs/development.md.
local Crew = require("spec.chaos.crew")
local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local arguments = require("spec.chaos.arguments")
local core = require("jobq.core")
local leftovers = require("spec.chaos.leftovers")
local measure = require("bench.measure")
local resident_kib = require("spec.support.resident_kib")
local scan = require("spec.chaos.scan")

local given = arguments('usage: make soak ARGS="[--jobs N]"\nThe default is 10000000 jobs.\n', { jobs = "number" })
local JOBS, SAMPLES = given.jobs or 10000000, 20
-- With few ordered groups, the busiest would set the pace of the whole run.
local PLAN = { bulk_one_in = 1, slow_one_in = 100000, backlog = 5000, groups = 2000 }

-- The second half may have this many times the most of the first. Keys come and go with the rate, as markers do.
local GROWTH = { KiB = 1.25, descriptors = 1.25, keys = 1.5 }

-- An outbox's tokens, signals and the ends of undos are kept for a day or more, which is longer than any soak.
local IS_BRIEF = 'not ({ token = true, signal = true, undone = true })[key:match("}:([^:]*)")]'

io.stdout:setvbuf("line")
local lab = Lab.new()
lab:use(lab:start_server())

---@return {name: string, unit: string, value: number}[]
local function sample(crew)
  local readings = { { name = "Redis", unit = "keys", value = #scan(lab.server, IS_BRIEF) } }
  for _, worker in ipairs(crew.workers) do
    local pid = worker:pid()
    local descriptors = lab:shell("ls /proc/" .. pid .. "/fd")
    table.insert(readings, { name = worker.name, unit = "KiB", value = resident_kib(pid, "VmRSS") })
    table.insert(readings, { name = worker.name, unit = "descriptors", value = select(2, descriptors:gsub("%d+", "")) })
  end
  return readings
end

--- Returns the milliseconds of CPU that a fixed piece of work takes, which tell a slower machine from a slower queue.
--- It allocates nothing, so the size of this process's heap does not count.
---@return number
local function time_yardstick()
  local began, sum = os.clock(), 0
  for i = 1, 5000000 do
    sum = (sum + i) % 1000003
  end
  return sum and (os.clock() - began) * 1000
end

--- Returns a function that says how fast the queue and the machine have been since its last call.
---@return fun(): string
local function new_speedometer(crew)
  local last = { time = core.now(), jobs = 0, cpu = measure.cpu(lab) }
  return function()
    local now = { time = core.now(), jobs = crew:accepted(), cpu = measure.cpu(lab) }
    local jobs = now.jobs - last.jobs
    local rate, cost = jobs / (now.time - last.time), (now.cpu - last.cpu) / jobs * 1e6
    last = now
    return ("%5.0f a second, %3.0f µs of Redis each, the yardstick %2.0f ms"):format(rate, cost, time_yardstick())
  end
end

---@return table[] series each has a name, a unit, and the most of each half
local function soak(crew)
  local series, began, describe_speed = {}, core.now(), new_speedometer(crew)
  crew:produce(1e6, PLAN)
  for n = 1, SAMPLES do
    local on_time = crew:await(3600, function()
      return crew:accepted() >= JOBS * n / SAMPLES
    end)
    assert(on_time, "the producers have stalled")
    local values, half = {}, n <= SAMPLES / 2 and 1 or 2
    for i, reading in ipairs(sample(crew)) do
      series[i] = series[i] or reading
      series[i][half], values[i] = math.max(series[i][half] or 0, reading.value), reading.value
    end
    local seconds = core.now() - began
    print(("%9d jobs, %4.0f s, %s: %s"):format(crew:accepted(), seconds, describe_speed(), table.concat(values, " ")))
  end
  crew:finish()
  return series
end

local function primaries()
  return { lab.server }
end

local function main()
  local scene = { options = { url = lab.server.url, timeout = 20 }, primaries = primaries }
  local crew = Crew.new(lab, scene, Random.new(1))
  local passed = true
  for _, each in ipairs(soak(crew)) do
    local is_flat = each[2] <= each[1] * GROWTH[each.unit]
    print(
      ("%-12s %-11s at most %d, then %d%s"):format(each.name, each.unit, each[1], each[2], is_flat and "" or " GREW")
    )
    passed = passed and is_flat
  end
  local backlog, left = crew:backlog(), leftovers(primaries())
  print(("unfinished jobs: %d; keys left with no TTL: %d %s"):format(backlog, #left, left[1] or ""))
  return passed and backlog == 0 and not left[1]
end

local ok, passed = xpcall(main, debug.traceback)
lab:close()
assert(ok, passed)
print(passed and "passed" or "FAILED")
os.exit(passed and 0 or 1)
