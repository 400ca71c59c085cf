local Lab = require("spec.support.lab")

-- LuaJIT runs no hook in compiled code.
local INTERPRETED = "if jit then jit.off() end"

describe("a timeout", function()
  local lab = Lab.each(before_each, after_each)

  for name, loop in pairs({
    ["an endless loop"] = "while true do end",
    ["one inside pcall"] = "while true do pcall(function() while true do end end) end",
    ["one inside xpcall"] = "while true do xpcall(function() while true do end end, debug.traceback) end",
  }) do
    it("ends " .. name .. ", and the next job runs", function()
      assert(lab.q:enqueue_many({ { "spin", {}, { id = "s", timeout = 0.2, attempts = 2, backoff = 0 } }, { "next" } }))
      local body = ([[if job.name == "spin" then %s end note("job", job.name)]]):format(loop)
      local worker = lab:worker(body, { setup = INTERPRETED, run = "{ burst = true }" })
      assert.same({ "exit", 0 }, { worker:wait() })
      local job = lab.q:get("s")
      assert.same({ "dead", 2, "timeout: still running after 0.2 s" }, { job.state, job.attempt, job.error })
      assert.same({ "next" }, lab:notes("job"))
    end)
  end

  it("ends a loop that polls with jobq.sleep, on LuaJIT too", function()
    assert(lab.q:enqueue("job", {}, { timeout = 0.5, attempts = 1 }))
    local worker = lab:worker("while true do jobq.sleep(0.0001) end", { run = "{ burst = true }" })
    assert.same({ "exit", 0 }, { worker:wait() })
    assert.equal(1, lab.q:stats().dead)
  end)

  it("is recorded while the handler is still in a C call, whose late result is discarded", function()
    assert(lab.q:enqueue("job", {}, { id = "k", timeout = 0.1, attempts = 1, keep = 60 }))
    local fifo = lab:path()
    lab:shell("mkfifo " .. fifo)
    local worker = lab:worker(("return io.open(%q) and 'late'"):format(fifo), { run = "{ burst = true }" })
    lab:await_stat("dead", 1)
    assert.is_false(worker:ended())
    assert.is_true(lab.client:workers()[1].job.stuck)
    Lab.write(fifo, "")
    assert.same({ "exit", 0 }, { worker:wait() })
    assert.same({ "dead", 0 }, { lab.q:get("k").state, lab.q:stats().totals.done })
    assert.matches("^timeout", lab.q:get("k").error)
  end)

  it("leaves the handler's own client usable", function()
    assert(lab.q:enqueue_many({ { "busy", {}, { timeout = 0.1, attempts = 1 } }, { "after", {}, { id = "k" } } }))
    local body = [[
      while job.name == "busy" do client:queue("q"):stats() end
      note("got", client:queue("q"):get("k").name)
    ]]
    lab:worker(body, { setup = INTERPRETED })
    assert.same({ "after" }, lab:await_notes("got"))
  end)
end)

describe("a stop signal", function()
  local lab = Lab.each(before_each, after_each)

  for _, signal in ipairs({ "TERM", "INT", "QUIT" }) do
    it(signal .. " lets a job longer than its lease finish once, and hands back the rest", function()
      assert(lab.q:enqueue_many({ { "slow" }, { "job", { n = 1 } }, { "job", { n = 2 } } }))
      local body =
        [[note("start", job.name) local stop = core.now() + 2 while core.now() < stop do core.sleep(0.01) end]]
      local worker = lab:worker(body, { lease = 0.7 })
      lab:await_notes("start")
      worker:signal(signal)
      assert(lab.q:pause())
      lab:worker(body, { lease = 0.7 })
      assert.same({ "exit", 0 }, { worker:wait() })
      local stats = lab.q:stats()
      assert.same({ 1, 2, 0, 0 }, { stats.totals.done, stats.waiting, stats.running, stats.totals.retried })
      assert.same({ { "slow" }, { "1" } }, { lab:notes("start"), lab:notes("ran") })
    end)
  end

  it("hands back a job that outlasts the grace period, without using an attempt", function()
    assert(lab.q:enqueue("job", {}, { id = "k", attempts = 1, expires = 100 }))
    local worker = lab:worker([[note("start", job.id) while true do end]], { grace = 0.2, setup = INTERPRETED })
    lab:await_notes("start")
    worker:signal("TERM")
    assert.same({ "exit", 0 }, { worker:wait() })
    assert.same({ "waiting", 0, {} }, { lab.q:get("k").state, lab.q:get("k").attempt, lab:keys("*expiring") })
  end)

  it("ends an idle worker, and has its old meaning once run has returned", function()
    local process = lab:lua([[note("ran", jobq.new({ url = URL }):worker({ queues = { "q" } }):run()) await("never")]])
    lab:await_stat("workers", 1)
    process:signal("TERM")
    assert.same({ "0" }, lab:await_notes("ran"))
    assert.equal(0, lab.q:stats().workers)
    process:signal("TERM")
    assert.same({ "signal", 15 }, { process:wait() })
  end)

  it("ends a worker whose Redis is down", function()
    local worker = lab:worker("")
    lab:await_stat("workers", 1)
    lab.server:kill()
    Lab.eventually(function()
      return worker:output():find("cannot work on queue q")
    end)
    worker:signal("TERM")
    assert.same({ "exit", 0 }, { worker:wait() })
  end)
end)
