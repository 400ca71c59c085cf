-- Runs jobs through faults on real servers, and checks the ledgers that result. See docs/development.md.
local Lab = require("spec.support.lab")
local arguments = require("spec.chaos.arguments")
local checker = require("spec.chaos.checker")
local process = require("jobq.process")
local stages = require("spec.chaos.stages")
local to_source = require("spec.support.to_source")

local USAGE = [[
usage: make chaos ARGS="[--short] [--seed N] [--jobs N] [--faults N] [--stage single|sentinel|cluster] [--keep]"
Jobs and faults are at least 1000000 and 1000, or 10000 and 50 with --short. --keep leaves the ledgers of a good run.
--plant breaks each guarantee on purpose, so the run has to fail.
]]
local COLUMNS = { "faults", "accepted", "finished", "repeated", "lost", "stale", "unexplained" }
local CALM = 0.6 -- more seconds after each fault, so that two cores keep up with a thousand jobs for each
local MAX_SHOWN = 3 -- of each kind of violation

local function listed(counts)
  local parts = {}
  for name, count in pairs(counts) do
    parts[#parts + 1] = name .. " " .. count
  end
  table.sort(parts)
  return parts[1] and table.concat(parts, ", ") or "none"
end

local function print_counts(name, counts)
  local parts = {}
  for i, column in ipairs(COLUMNS) do
    parts[i] = column .. " " .. (counts[column] or 0)
  end
  print(("%-9s %s"):format(name, table.concat(parts, ", ")))
end

---@param name string
---@param verdict chaos.Verdict|{seconds: number}
local function print_verdict(name, verdict)
  local function line(format, ...)
    print("          " .. format:format(...))
  end
  local counts, shown = verdict.counts, {}
  print_counts(name, counts)
  line("in %.0f s; faults: %s", verdict.seconds, listed(verdict.kinds))
  line("repeats by cause: %s", listed(verdict.causes))
  line("not accepted: %d unknown or unconfirmed, %d refused", counts.doubtful or 0, counts.refused or 0)
  local checked = "checked: the order of %d jobs, the limits of %d runs, the children of %d parents"
  line(checked, counts.ordered or 0, counts.limited or 0, counts.resumed or 0)
  checked = "checked: the signals of %d jobs, the undos of %d, and %d rows of an outbox"
  line(checked, counts.received or 0, counts.undone or 0, counts.relayed or 0)
  line("peaks: %s", listed(verdict.peaks))
  for _, violation in ipairs(verdict.violations) do
    local kind = violation:match("^[%a_]+")
    shown[kind] = (shown[kind] or 0) + 1
    if shown[kind] <= MAX_SHOWN then
      line("guarantee %s, %s (%d of %d)", checker.GUARANTEES[kind], violation, shown[kind], counts[kind])
    end
  end
end

--- Starts a stage in a process of its own.
local function start(lab, given, dir, position)
  local stage = stages[position]
  local share = given.stage and 1 or stage.share
  local plan = { stage = position, dir = dir .. "/" .. stage.name, seed = given.seed, plant = given.plant }
  plan.jobs, plan.faults = math.ceil(given.jobs * share), math.max(math.ceil(given.faults * share), #stage.deck)
  plan.calm = given.short and 0 or CALM
  lab:shell("mkdir " .. plan.dir)
  local path = Lab.write(plan.dir .. "/plan.lua", "return " .. to_source(plan))
  local pid = assert(process.spawn({ "lua5.4", "spec/chaos/play.lua", path }, plan.dir .. "/stage.log"))
  return { name = stage.name, dir = plan.dir, pid = pid }
end

local kinds = { short = "switch", keep = "switch", plant = "switch", seed = "number", jobs = "number", stage = {} }
kinds.faults = "number"
for _, stage in ipairs(stages) do
  kinds.stage[stage.name] = true
end
local given = arguments(USAGE, kinds)
given.seed, given.stage = given.seed or 1, given.plant and "single" or given.stage
given.jobs = given.jobs or given.short and 10000 or 1000000
given.faults = given.faults or given.short and 50 or 1000

io.stdout:setvbuf("line")
local lab, dir, sums, passed = Lab.new(), assert(process.temp_dir()), {}, true
print(("seed %d; ledgers and logs: %s"):format(given.seed, dir)) -- first, in case the run is cut short

local function await_verdict(stage)
  process.wait(stage.pid)
  local load_verdict = loadfile(stage.dir .. "/verdict.lua")
  local verdict = load_verdict and load_verdict()
  if verdict then
    print_verdict(stage.name, verdict)
    for _, column in ipairs(COLUMNS) do
      sums[column] = (sums[column] or 0) + verdict.counts[column]
    end
  else
    print(("%-9s did not get to its end: %s"):format(stage.name, Lab.read(stage.dir .. "/stage.log")))
  end
  passed = passed and verdict ~= nil and not verdict.violations[1]
end

-- A short run is light enough to play its stages side by side. In a full one, two stages can starve two cores, and the
-- checker would take that for a stall.
local running = {}
for position, stage in ipairs(stages) do
  if (given.stage or stage.name) == stage.name then
    table.insert(running, start(lab, given, dir, position))
    if not given.short then
      await_verdict(table.remove(running))
    end
  end
end
for _, stage in ipairs(running) do
  await_verdict(stage)
end
print_counts("all", sums)
if passed and not given.keep then
  lab:shell("rm -rf " .. dir)
else
  print("kept " .. dir)
end
lab:close()
print(passed and "passed" or "FAILED")
os.exit(passed and 0 or 1)
