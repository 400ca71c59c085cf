local Lab = require("spec.support.lab")
local checker = require("spec.chaos.checker")
local ledger = require("spec.chaos.ledger")

describe("the chaos checker", function()
  local lab = Lab.each(before_each, after_each, true)

  local function check(lines, totals)
    local text = lines:gsub("%s*;%s*", "\n") .. ("\n99 total queued 1\n99 total done %d\n"):format(totals or 1)
    return checker.check(ledger.read({ Lab.write(lab:path(), text) }))
  end

  local function violations(...)
    local names = {}
    for i, violation in ipairs(check(...).violations) do
      names[i] = violation:match("^%a+")
    end
    return table.concat(names, " ")
  end

  local FIRST = "1 accepted a; 10 start a w1; "
  local ONCE = FIRST .. "11 end a w1; 12 done a w1"
  local SECOND = "20 start a w2; 21 end a w2; 22 done a w2"

  it("passes a job that ran once, and one that was never confirmed and never ran", function()
    assert.equal("", violations(ONCE .. "; 2 doubtful b; 3 refused c"))
  end)

  it("fails a missing job", function()
    local verdict = check(ONCE .. "; 2 accepted b")
    assert.same({ "lost: job b was accepted, and never finished" }, verdict.violations)
    assert.same({ 2, 1, 1 }, { verdict.counts.accepted, verdict.counts.finished, verdict.counts.lost })
    assert.equal("lost", violations(ONCE .. "; 2 accepted b; 13 start b w1; 14 fault kill w1 14"))
  end)

  it("fails a finish by a worker whose job had gone to another", function()
    local stopped = FIRST .. "30 fault stop w1 10.5; 31 end a w1; "
    assert.equal("", violations(stopped .. SECOND))
    assert.equal("stale unexplained", violations(stopped .. "32 done a w1; " .. SECOND))
    assert.equal("stale unexplained", violations(stopped .. "32 done a w1; 20 start a w2; 40 end a w2"))
  end)

  it("passes a stopped worker's late start, unless its trim is accepted", function()
    local late = ONCE .. "; 30 fault stop w2 5; 30.1 start a w2; 31 end a w2"
    assert.equal("", violations(late))
    assert.equal("stale unexplained", violations(late .. "; 32 done a w2"))
  end)

  it("fails a repeat that no fault explains", function()
    assert.same({ kill = 1 }, check(FIRST .. "11 fault kill w1 11; " .. SECOND).causes)
    assert.equal("unexplained", violations(FIRST .. SECOND))
    local beside_the_point = { "11 fault kill w3 11", "25 fault kill w1 25", "5 fault crash - 4", "11 fault cut - 10" }
    for _, fault in ipairs(beside_the_point) do
      assert.equal("unexplained", violations(FIRST .. fault .. "; " .. SECOND), fault)
    end
  end)

  it("passes a second finish after a failover, and not after a restart", function()
    assert.equal("", violations(ONCE .. "; 15 fault crash - 12; " .. SECOND))
    assert.same({ failover = 1 }, check(ONCE .. "; 9.5 fault crash - 5; 15 fault failover - 9.8; " .. SECOND).causes)
    assert.equal("stale unexplained", violations(ONCE .. "; 15 fault restart - 13; " .. SECOND))
  end)

  it("fails a refused job that ran, a false duplicate, and totals that are off", function()
    assert.equal("misreported", violations((ONCE:gsub("accepted", "refused"))))
    assert.equal("misreported", violations((ONCE:gsub("accepted", "duplicate"))))
    assert.equal("miscounted", violations(ONCE, 2))
    assert.equal("miscounted", violations(ONCE .. "; 98 total lost 1"))
  end)

  it("passes a real run, and fails its ledger with one job taken out", function()
    local output, status = lab:shell("lua5.4 spec/chaos/main.lua --stage single --jobs 1000 --faults 8 --keep", 200)
    local dir = assert(output:match("ledgers and logs: (%S+)"), output)
    assert(status == 0, output) -- The output has the seed, and the folder, which stays until all has passed.
    local paths = {}
    for path in lab:shell("ls " .. dir .. "/single/*.ledger"):gmatch("%S+") do
      paths[#paths + 1] = path
    end
    local events, doctored, victim = ledger.read(paths), {}, nil
    assert.is_true(tonumber(output:match("all .- finished (%d+)")) >= 1000, output)

    for _, event in ipairs(events) do
      victim = victim or event.what == "accepted" and event.subject
    end
    for _, event in ipairs(events) do
      doctored[#doctored + 1] = (event.subject ~= victim or event.what == "accepted") and event or nil
    end
    assert.same({}, checker.check(events).violations, output)
    assert.equal(1, checker.check(doctored).counts.lost, output)
    lab:shell("rm -r " .. dir)
  end)
end)
