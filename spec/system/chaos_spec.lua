local Lab = require("spec.support.lab")
local checker = require("spec.chaos.checker")
local ledger = require("spec.chaos.ledger")

local WORKLOADS = {
  { queue = "narrow", settings = { concurrency = 1 } },
  { queue = "narrow_groups", settings = { group_concurrency = 1 } },
  { queue = "slow", settings = { rate = { 1, 5 } } },
  { queue = "slow_groups", settings = { group_rate = { 1, 5 } } },
  { queue = "ordered", settings = { ordered = true } },
  { queue = "calls", settings = {}, limits = { concurrency = 1 } },
}

local UNPLANTED = { misreported = true, stalled = true, unburied = true } -- Ledgers written here show these.

describe("the chaos checker", function()
  local lab = Lab.each(before_each, after_each, true)

  local function check(lines, totals)
    local text = lines:gsub("%s*;%s*", "\n") .. ("\n99 total queued 1\n99 total done %d\n"):format(totals or 1)
    return checker.check(ledger.read({ Lab.write(lab:path(), text) }), WORKLOADS, 2)
  end

  local function violations(...)
    local names = {}
    for i, violation in ipairs(check(...).violations) do
      names[i] = violation:match("^[%a_]+")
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
    assert.equal("stale", violations(stopped .. "32 done a w1; " .. SECOND))
    assert.equal("stale", violations(stopped .. "32 done a w1; 20 start a w2; 40 end a w2"))
  end)

  it("passes a stopped worker's late start, unless its trim is accepted", function()
    local late = ONCE .. "; 30 fault stop w2 5; 30.1 start a w2; 31 end a w2"
    assert.equal("", violations(late))
    assert.equal("stale", violations(late .. "; 32 done a w2"))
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
    assert.equal("stale", violations(ONCE .. "; 15 fault restart - 13; " .. SECOND))
  end)

  it("fails a refused job that ran, a false duplicate, and totals that are off", function()
    assert.equal("misreported", violations((ONCE:gsub("accepted", "refused"))))
    assert.equal("doubled", violations((ONCE:gsub("accepted", "duplicate"))))
    assert.equal("miscounted", violations(ONCE, 2))
    assert.equal("miscounted", violations(ONCE .. "; 98 total lost 1"))
  end)

  it("passes a run that its handler asked for, and a job that was cancelled", function()
    assert.equal("", violations(FIRST .. "11 again a w1; " .. SECOND))
    assert.equal("lost miscounted miscounted", violations(FIRST .. "11 again a w1"))
    assert.equal("", violations(ONCE .. "; 2 accepted b; 3 cancel b ok; 98 total cancelled 1"))
    assert.equal("misreported", violations(ONCE .. "; 3 cancel a ok"))
  end)

  it("fails a recovery that takes many leases while Redis is sound", function()
    local killed = FIRST .. "11 fault kill w1 11; 40 start a w2; 41 end a w2"
    assert.equal("late", violations(killed))
    assert.equal("", violations(killed .. "; 35 fault restart - 12"))
  end)

  it("fails a queue that is slow for many leases after a fault", function()
    local function stalls(pause)
      local lines = { "10 fault kill w9 10", "98 total queued 599" }
      for n = 1, 600 do
        local sent = n / 20
        local at = sent > 10 and math.max(sent, 10 + pause) or sent
        table.insert(lines, ("%g accepted j%d q; %g start j%d w1; %g end j%d w1"):format(sent, n, at, n, at, n))
      end
      return violations(table.concat(lines, "; "), 600)
    end
    assert.same({ "", "stalled" }, { stalls(6), stalls(12) })
  end)

  it("fails a poison job that is never dead, or only after many crashes", function()
    assert.equal("", violations(ONCE .. "; 2 poisoned p; 3 crashed p; 4 buried p"))
    assert.equal("unburied", violations(ONCE .. "; 2 poisoned p; 3 crashed p"))
    assert.equal("unburied", violations(ONCE .. "; 2 poisoned p" .. ("; 3 crashed p"):rep(20) .. "; 4 buried p"))
  end)

  --- Two jobs of one group, each with a run from and to the times given.
  local function pair(queue, times, more)
    local lines = "1 accepted a Q g; 2 accepted b Q g; %s start a w1; %s end a w1; %s start b w2; %s end b w2; "
    local text = lines:gsub("Q", queue):format(times[1], times[2], times[3], times[4])
    return violations(text .. "98 total queued 1" .. (more or ""), 2)
  end

  it("fails runs over a limit, unless one may have lost its lease", function()
    for _, queue in ipairs({ "narrow", "narrow_groups" }) do
      assert.equal("", pair(queue, { 10, 11, 11, 12 }))
      assert.equal("over_concurrency", pair(queue, { 10, 12, 11, 13 }))
      assert.equal("over_concurrency", pair(queue, { 10, 12, 11, 13 }, "; 12 fault cut - 10"))
      assert.equal("", pair(queue, { 10, 12, 11, 13 }, "; 11.5 fault stop w1 10.5"))
      assert.equal("over_concurrency", pair(queue, { 10, 12, 11, 13 }, "; 11.5 fault stop w1 10.5; 14 done a w1"))
      assert.equal("", pair(queue, { 10, 12, 11, 13 }, "; 11 fault failover - 9"))
    end
    for _, queue in ipairs({ "slow", "slow_groups" }) do
      assert.equal("", pair(queue, { 10, 11, 15, 16 }))
      assert.equal("over_rate", pair(queue, { 10, 11, 14, 16 }))
    end
  end)

  it("fails runs over a limiter, unless one's worker was stopped", function()
    local calls = "; 10 calls a host; 11 calls b host; 14 done a w1"
    assert.equal("over_limiter", pair("calls", { 10, 12, 11, 13 }, calls))
    assert.equal("", pair("calls", { 10, 12, 11, 13 }, calls .. "; 11.5 fault stop w1 10.5"))
  end)

  it("fails a job that starts out of its group's order, whatever the faults", function()
    assert.equal("", pair("ordered", { 10, 11, 12, 13 }))
    assert.equal("disordered", pair("ordered", { 12, 13, 10, 11 }))
    assert.equal("overlapping disordered", pair("ordered", { 10, 12, 11, 13 }))
    assert.equal("disordered", pair("ordered", { 10, 12, 11, 13 }, "; 14 fault crash - 9"))
    local back = "; 14 done b w2; 15 fault kill w1 15; 20 start a w3; 21 end a w3"
    assert.equal("disordered", pair("ordered", { 10, 11, 12, 13 }, back))
  end)

  it("catches, in a real run, the fault that is planted for each guarantee", function()
    local output, status = lab:shell("lua5.4 spec/chaos/main.lua --plant", 200)
    lab:shell("rm -r " .. assert(output:match("ledgers and logs: (%S+)"), output))
    assert.equal(1, status, output)
    for kind, guarantee in pairs(checker.GUARANTEES) do
      assert(UNPLANTED[kind] or output:find(("guarantee %s, %s: "):format(guarantee, kind)), kind .. output)
    end
    for number in Lab.read("docs/guarantees.md"):gmatch("\n(%d+)%. %*%*") do
      assert.matches("guarantee " .. number .. ",", output)
    end
  end)
end)
