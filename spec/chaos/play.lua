-- Plays one stage in this process, and checks its ledger. Its argument is a file that returns what to play, and it
-- writes the verdict to `verdict.lua` beside the ledgers.
local Crew = require("spec.chaos.crew")
local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local checker = require("spec.chaos.checker")
local core = require("jobq.core")
local ledger = require("spec.chaos.ledger")
local leftovers = require("spec.chaos.leftovers")
local plants = require("spec.chaos.plants")
local stages = require("spec.chaos.stages")
local to_source = require("spec.support.to_source")
local workloads = require("spec.chaos.workloads")

---@type {stage: integer, dir: string, seed: integer, jobs: integer, faults: integer, calm: number, plant?: boolean}
local plan = dofile(arg[1])
local stage = stages[plan.stage]

--- Every kind comes up once before any comes up again.
---@param deck string[]
---@param random table
---@return fun(): string
local function dealer(deck, random)
  local left = {}
  return function()
    left = left[1] and left or { table.unpack(deck) }
    return table.remove(left, random:pick(#left))
  end
end

---@param crew chaos.Crew
local function deal_faults(crew)
  local deal, expected = dealer(stage.deck, crew.random), plan.faults * (stage.pace + plan.calm)
  local deadline, dealt = core.now() + 60 + 10 * expected, 0
  crew:produce(1.1 * plan.jobs / expected)
  while dealt < plan.faults or crew:accepted() < plan.jobs do
    assert(core.now() < deadline, "the stage is taking ten times as long as it should")
    crew:await(plan.calm + 0.2 + crew.random:pick(400) / 1000, function() end)
    local kind, since = deal(), core.now()
    if crew.scene.faults[kind] then
      crew.scene.faults[kind](crew)
      crew.note("fault", kind, "-", since)
    else
      crew[kind](crew)
    end
    dealt = dealt + 1
  end
end

---@param lab table
---@return string[] ledgers
local function play(lab)
  local random = Random.new(plan.seed + plan.stage)
  local crew = Crew.new(lab, stage.build(lab, random), random, plan.dir)
  if plan.plant then
    plants(crew)
  else
    deal_faults(crew)
  end
  crew:finish()
  for _, key in ipairs(leftovers(crew.scene.primaries())) do
    crew.note("violation", "leaked", "the key " .. key .. " is left, and has no TTL")
  end
  return crew.ledgers
end

local lab, began = Lab.new(), core.now()
local ok, ledgers = xpcall(play, debug.traceback, lab)
lab:close()
assert(ok, ledgers)
local verdict = checker.check(ledger.read(ledgers), workloads, Crew.LEASE)
verdict.seconds = core.now() - began
Lab.write(plan.dir .. "/verdict.lua", "return " .. to_source(verdict))
