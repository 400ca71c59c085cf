-- Workflows at scale: what a child costs among many, and what a step costs. Usage: bench/run workflows
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local measure = require("bench.measure")
local figure, median = measure.figure, measure.median

local ROUNDS, STEPS, DISTANCE_MS = 5, 200, 10

local lab = Lab.new()
lab:use(lab:start_server())
lab:redis("CONFIG", "SET", "slowlog-log-slower-than", 1000)
lab:redis("CONFIG", "SET", "slowlog-max-len", 100000)

---@return {clock: number, cpu: number, longest: number} microseconds a child, and milliseconds
local function fan_out(count)
  local worker = lab.client:worker({ queues = { "q" } })
  worker:handle("parent", function(_, job)
    local children = {}
    for n = 1, count do
      children[n] = { "child", { user = n, kind = "pdf", pages = 7 } }
    end
    assert(job:await("children", children)[count] == count)
  end)
  worker:handle("child", function(args)
    return args.user
  end)
  lab:redis("FLUSHALL")
  assert(lab.q:enqueue("parent"))
  measure.longest_script(lab)
  local began, cpu = core.now(), measure.cpu(lab)
  assert(worker:run({ burst = true }))
  local result = { clock = (core.now() - began) / count * 1e6, cpu = (measure.cpu(lab) - cpu) / count * 1e6 }
  assert(lab.q:stats().totals.done == count + 1, "Redis counts otherwise")
  result.longest = measure.longest_script(lab)
  return result
end

local function compare_sizes()
  local titles = { clock = "µs a child on the clock", cpu = "Redis µs a child", longest = "the longest script, ms" }
  local rounds = {}
  for round = 1, ROUNDS do
    rounds[round] = { fan_out(10000), fan_out(100000) }
  end
  measure.heading({ "one parent", "10,000 children", "100,000", "ratio" })
  for _, name in ipairs({ "clock", "cpu", "longest" }) do
    local few, many, ratios = {}, {}, {}
    for i, round in ipairs(rounds) do
      few[i], many[i], ratios[i] = round[1][name], round[2][name], round[2][name] / round[1][name]
    end
    measure.row({ titles[name], figure(median(few)), figure(median(many)), ("%.2f"):format(median(ratios)) })
  end
end

--- Compares a step with `job:progress`, which is one round trip.
local function time_steps()
  local client, ratios = lab:connect({ url = lab:delay(DISTANCE_MS).url }), {}
  local worker = client:worker({ queues = { "steps" } }):handle("job", function(_, job)
    for n = 1, STEPS do
      local began = core.now()
      assert(job:progress(n / STEPS))
      local between = core.now()
      job:step("step " .. n, os.time)
      ratios[n] = (core.now() - between) / (between - began)
    end
  end)
  assert(client:queue("steps"):enqueue("job"))
  assert(worker:run({ burst = true }) == 1 and #ratios == STEPS)
  print(("\nWith Redis %d ms away, a step takes %.2f round trips."):format(DISTANCE_MS, median(ratios)))
end

compare_sizes()
time_steps()
lab:close()
