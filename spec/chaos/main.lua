-- Runs jobs through faults on real servers, and checks the ledger that results. See docs/deployment.md.
local Crew = require("spec.chaos.crew")
local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local checker = require("spec.chaos.checker")
local core = require("jobq.core")
local process = require("jobq.process")
local ledger = require("spec.chaos.ledger")
local merged = require("spec.support.merged")
local stages = require("spec.chaos.stages")

local USAGE = [[
usage: make chaos ARGS="[--short] [--seed N] [--jobs N] [--faults N] [--stage single|sentinel|cluster] [--keep]"
Jobs and faults are at least 200000 and 120, or 10000 and 24 with --short. --keep leaves the ledgers of a good run.
]]
local COLUMNS = { "faults", "accepted", "finished", "repeated", "lost", "stale", "unexplained" }
local MAX_SHOWN = 10

local function usage()
  io.stderr:write(USAGE)
  os.exit(2)
end

---@return table
local function read_arguments()
  local given, i = { seed = 1 }, 1 ---@type table<string, any>, integer
  while arg[i] do
    local name, value = arg[i]:match("^%-%-(%a+)$"), arg[i + 1] or ""
    if name == "short" or name == "keep" then
      given[name], i = true, i + 1
    elseif name == "stage" then
      given.stage, i = value, i + 2
    elseif (name == "seed" or name == "jobs" or name == "faults") and value:find("^%d+$") and #value < 10 then
      given[name], i = tonumber(value), i + 2
    else
      usage()
    end
  end
  given.jobs = math.max(given.jobs or given.short and 10000 or 200000, 1)
  given.faults = math.max(given.faults or given.short and 24 or 120, 1)
  return given
end

--- Every kind comes up once before any comes up again.
---@param deck string[]
---@param random table
---@return fun(): string
local function dealer(deck, random)
  local left = {}
  return function()
    left = left[1] and left or { (table.unpack or unpack)(deck) }
    return table.remove(left, random:pick(#left))
  end
end

---@param lab table
---@param stage chaos.Stage
---@param size {seed: integer, jobs: integer, faults: integer}
---@param dir string
---@return string[] ledgers
local function play(lab, stage, size, dir)
  local random = Random.new(size.seed)
  local scene = stage.build(lab, random)
  local client = lab:connect(merged(scene.options, { timeout = 20 }))
  assert(client:queue("q"):configure({ partitions = scene.partitions or 1 }))
  local crew, deal = Crew.new(lab, dir, scene.options, random), dealer(stage.deck, random)
  local expected = size.faults * stage.pace
  local deadline, dealt = core.now() + 60 + 10 * expected, 0
  crew:produce(size.jobs, 1.3 * size.jobs / expected)
  while dealt < size.faults or not crew:has_produced_enough() do
    assert(core.now() < deadline, "the stage is taking ten times as long as it should")
    core.sleep(0.2 + random:pick(400) / 1000)
    crew:tend()
    local kind, since = deal(), core.now()
    if scene.faults[kind] then
      scene.faults[kind]()
      crew.note("fault", kind, "-", since)
    else
      crew[kind](crew)
    end
    dealt = dealt + 1
  end
  crew:finish(client)
  return crew.ledgers
end

---@param counts table<string, integer>
---@return string
local function listed(counts)
  local parts = {}
  for name, count in pairs(counts) do
    parts[#parts + 1] = name .. " " .. count
  end
  table.sort(parts)
  return parts[1] and table.concat(parts, ", ") or "none"
end

---@param name string
---@param counts table<string, integer>
local function print_counts(name, counts)
  local parts = {}
  for i, column in ipairs(COLUMNS) do
    parts[i] = column .. " " .. (counts[column] or 0)
  end
  print(("%-9s %s"):format(name, table.concat(parts, ", ")))
end

---@param stage chaos.Stage
---@param size table
---@param dir string
---@param sums table<string, integer>
---@return boolean passed
local function run_stage(stage, size, dir, sums)
  local lab, began = Lab.new(), core.now()
  lab:shell("mkdir " .. dir)
  local ok, ledgers = xpcall(play, debug.traceback, lab, stage, size, dir)
  lab:close()
  if not ok then
    print(("%-9s did not get to its end: %s"):format(stage.name, ledgers))
    return false
  end
  local verdict = checker.check(ledger.read(ledgers))
  print_counts(stage.name, verdict.counts)
  print(("          in %.0f s; faults: %s"):format(core.now() - began, listed(verdict.kinds)))
  print("          repeats by cause: " .. listed(verdict.causes))
  local doubtful, refused = verdict.counts.doubtful or 0, verdict.counts.refused or 0
  print(("          not accepted: %d unknown or unconfirmed, %d refused"):format(doubtful, refused))
  for i = 1, math.min(#verdict.violations, MAX_SHOWN) do
    print("          " .. verdict.violations[i])
  end
  for _, column in ipairs(COLUMNS) do
    sums[column] = (sums[column] or 0) + verdict.counts[column]
  end
  return not verdict.violations[1]
end

local given, chosen = read_arguments(), {}
for _, stage in ipairs(stages) do
  chosen[#chosen + 1] = (given.stage or stage.name) == stage.name and stage or nil
end
if not chosen[1] then
  usage()
end

io.stdout:setvbuf("line")
local dir, sums, passed = assert(process.temp_dir()), {}, true
print(("seed %d; ledgers and logs: %s"):format(given.seed, dir)) -- first, in case the run is cut short
for _, stage in ipairs(chosen) do
  local share = given.stage and 1 or stage.share
  local size = { seed = given.seed, jobs = math.ceil(given.jobs * share) }
  size.faults = math.max(math.ceil(given.faults * share), #stage.deck)
  passed = run_stage(stage, size, dir .. "/" .. stage.name, sums) and passed
end
print_counts("all", sums)
if passed and not given.keep then
  process.wait(process.spawn({ "rm", "-rf", dir }))
else
  print("kept " .. dir)
end
print(passed and "passed" or "FAILED")
os.exit(passed and 0 or 1)
