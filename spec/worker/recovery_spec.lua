local Lab = require("spec.support.lab")
local core = require("jobq.core")
local process = require("jobq.process")

describe("a worker", function()
  local lab = Lab.each(before_each, after_each)

  it("that dies mid-batch, and whose lease hash is evicted, has each job run again or counted as lost", function()
    assert(lab.q:enqueue_many(Lab.numbered(3000)))
    lab:worker([[if args.n == 1500 then os.exit(1) end]], { lease = 1 }):wait()
    local leases = lab:keys("jobq:{q}:lease:*")
    assert.equal(1, #leases)
    lab:redis("DEL", leases[1])
    lab:worker("", { lease = 1 })
    local stats = Lab.eventually(function()
      local stats = lab.q:stats()
      local ended = stats.totals.done + stats.totals.lost
      return ended >= 3000 and stats, ended .. " jobs are done or lost"
    end)
    assert.same({ 3000, 0, 0 }, { stats.totals.done + stats.totals.lost, stats.waiting, stats.running })
  end)

  it("of eight queues interrupts a handler at its timeout while Redis is silent", function()
    assert(lab.q:enqueue("job", {}, { id = "k", timeout = 2, attempts = 1 }))
    lab:worker([[while true do note("tick", core.now()) core.sleep(0.02) end]], {
      queues = { "q", "b", "c", "d", "e", "f", "g", "h" },
      client = { timeout = 120 },
      lease = 60,
      setup = "if jit then jit.off() end", -- LuaJIT runs no hook in compiled code.
    })
    lab:await_notes("tick")
    assert(process.kill(lab.server.pid, "STOP"))
    local ran_for = Lab.eventually(function()
      local ticks = lab:notes("tick")
      return core.now() - ticks[#ticks] > 2 and ticks[#ticks] - ticks[1], "the handler is still running"
    end, 15)
    assert(process.kill(lab.server.pid, "CONT"))
    assert.is_true(ran_for < 5, ("it ran for %g s"):format(ran_for))
    lab:await_stat("dead", 1)
    assert.equal("timeout: still running after 2 s", lab.q:get("k").error)
  end)
end)
