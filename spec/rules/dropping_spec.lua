-- Rule G: nothing is dropped by default. spec/system/nginx_phases_spec.lua has enqueue_later's part.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")

describe("dead jobs", function()
  local lab, installed = Lab.each_with_clock(before_each, after_each), Cli.installer(teardown)

  local function bury(count)
    assert(lab.q:enqueue_many(Lab.numbered(count, { dedup = 0 })))
    lab:drain(function()
      return jobq.fatal("an outage")
    end)
  end

  local function figures()
    local stats = lab.q:stats()
    return { stats.dead, stats.totals.discarded }
  end

  it("all come back after an outage", function()
    bury(10500)
    assert.same({ 10500, 10500 }, { lab.q:retry_dead(), #lab:drain() })
  end)

  it("count as discarded when their id dies again, and past max_dead and dead_ttl", function()
    bury(10)
    bury(1)
    assert.same({ 10, 1 }, figures())
    assert(lab.q:configure({ max_dead = 6 }))
    assert.same({ 6, 5 }, figures())
    lab.clock:step(15 * 86400)
    assert.same({ 0, 11 }, figures())
    lab:drain()
    assert.same({ { 0, 11 }, {} }, { figures(), lab:keys("*:dead*") })

    local cli = installed(lab)
    assert.matches("DISCARDED\n.* 11\n", cli:ok({ "stats" }))
    assert.matches('\njobq_discarded_total{queue="q"} 11\n', cli:ok({ "metrics" }))
    assert.matches("11 dead jobs discarded so far", cli:ok({ "doctor" }))
  end)

  it("do not count so when an operator removes them", function()
    bury(3)
    assert(lab.q:delete(lab.q:id("job", { n = 1 })) and lab.q:purge("dead"))
    assert.same({ 0, 0 }, figures())
  end)
end)
