local Lab = require("spec.support.lab")
local cases = require("spec.pairs.cases")
local checks = require("spec.pairs.checks")
local features = require("spec.pairs.features")
local release = require("spec.support.release")
local to_source = require("spec.support.to_source")

local STRIDE = 37

-- For each kind of violation, features in which release 2822724 has it.
local FAULTS = {
  swallowed = { "expires", "no marker", "pause" },
  mistimed = { "replace", "delay" },
  reordered = { "ordered" },
  repeated = { "endless marker", "fatal once", "step", "id" },
  rekeyed = { "no marker" },
  refused = { "schedule", "max_waiting", "pause" },
  orphaned = { "partial children", "fatal once", "retry_dead" },
  blamed = { "ordered", "batch that raises", "fails", "no marker" },
  rerun = { "ordered", "batch handler", "fatal", "random id" },
  stuck = { "a circle" },
  unexplained = { "later" },
  woken = { "sleep", "promote_all" },
  exhausted = { "a failure after each step" },
  dropped = { "dead_ttl", "fatal" },
  unbounded = { "many awaits" },
}

local ON_A_RELEASE = [[
package.path = "./?.lua;" .. package.path
local lab, cases = require("spec.support.lab").new(), require("spec.pairs.cases")
lab:use_clock()
for kind, names in pairs(%s) do
  for number = 1, 60 do
    if cases.play(lab, 1, number, names)[kind] then
      note("found", kind)
      break
    end
  end
end
lab:close()
]]

describe("the generator of feature pairs", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  local function play(seed, number, names)
    local _, report = cases.play(lab, seed, number, names)
    assert(not report, report)
  end

  it("finds no fault in any feature alone", function()
    for number, row in ipairs(features) do
      play(1, number, { row.name })
    end
  end)

  it("finds none in a sample of the pairs and triples", function()
    for number = jit and 1 or 2, cases.PAIRS + 30 * STRIDE, STRIDE do
      play(1, number)
    end
  end)

  it("finds none where release 2822724 has them", function()
    for _, names in pairs(FAULTS) do
      for number = 1, 4 do
        play(1, number, names)
      end
    end
  end)

  it("#not_5_5 finds a fault of each rule in release 2822724", function()
    local process = lab:lua(ON_A_RELEASE:format(to_source(FAULTS)), release.interpreter(lab, release.FORMAT_2))
    assert.same({ "exit", 0 }, { process:wait(600) })
    local missed, rules = {}, {}
    for kind in pairs(FAULTS) do
      missed[kind] = true
    end
    for _, kind in ipairs(lab:notes("found")) do
      missed[kind], rules[checks.RULES[kind]] = nil, true
    end
    assert.same({}, missed)
    for rule in Lab.read("docs/guarantees.md"):gmatch("\n### (%u)%. ") do
      assert.is_true(rules[rule], rule)
    end
  end)
end)
