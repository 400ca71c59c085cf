local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local core = require("jobq.core")

describe("a lease", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(count)
    local jobs = {}
    for i = 1, count do
      jobs[i] = { "job", { n = i }, { id = i } }
    end
    assert(lab.q:enqueue_many(jobs))
  end

  it("ends with its worker: the job runs again, also in a burst, and its id is accepted afterwards", function()
    assert(lab.q:enqueue("job", {}, { id = "k", dedup = 0, unique_until = "finished" }))
    local worker = lab:worker([[note("start", job.attempt) await("never")]], { lease = 0.5 })
    lab:await_notes("start")
    worker:kill()
    lab:await_stat("workers", 0)
    local attempt
    assert.same(
      { "k" },
      lab:drain(function(_, job)
        attempt = job.attempt
      end)
    )
    assert.equal(2, attempt)
    assert.matches("recovered 1 jobs of queue q", lab:logged())
    assert.same({ "k", "queued" }, { lab.q:enqueue("job", {}, { id = "k", unique_until = "finished" }) })
  end)

  it("loses none of 10,000 jobs to random kills, and repeats only what was untrimmed", function()
    fill(10000)
    local random, workers, untrimmed = Random.new(6), {}, {}
    local body = [[note("job", job.id) local stop = core.now() + 0.0002 while core.now() < stop do end]]
    for i = 1, 3 do
      workers[i] = lab:worker(body, { lease = 1.5 })
    end
    for kill = 1, 12 do
      Lab.eventually(function()
        return lab.q:stats().totals.done >= kill * 600
      end, 60)
      local victim = random:pick(3)
      local pid = workers[victim].pid
      workers[victim]:kill()
      assert(lab.q:stats()) -- which brings `running` up to date
      local running = lab:redis("HGETALL", "jobq:{q}:running")
      for i = 1, #running, 2 do
        untrimmed[running[i]] = running[i + 1]:find(":" .. pid .. ":") and true or untrimmed[running[i]]
      end
      workers[victim] = lab:worker(body, { lease = 1.5 })
    end
    local stats = lab:await_stat("done", 10000)
    local runs, distinct = {}, 0
    for _, id in ipairs(lab:notes("job")) do
      assert.is_true(not runs[id] or untrimmed[id], id)
      distinct, runs[id] = distinct + (runs[id] and 0 or 1), true
    end
    assert.same({ 10000, 0, 0 }, { distinct, stats.dead, stats.running })
    assert.is_truthy(next(untrimmed))
  end)

  it("that was lost lets its worker record nothing", function()
    assert(lab.q:enqueue("job", {}, { id = "k", keep = 100 }))
    local body = [[
      note("start", job.id) await("go")
      note("progress", select(3, job:progress("stale")))
      return "stale"
    ]]
    local setup = [[worker:on("done", function() note("done", "heard") end)]]
    local stale = lab:worker(body, { lease = 0.5, setup = setup, run = "{ max_jobs = 1 }" })
    lab:await_notes("start")
    stale:signal("STOP")
    lab:drain(function(_, job)
      assert(job:progress("fresh"))
      return "fresh"
    end, { max_jobs = 1 })
    lab:release("go")
    stale:signal("CONT")
    stale:wait()
    assert.same({ { "conflict" }, {} }, { lab:notes("progress"), lab:notes("done") })
    assert.same({ "fresh", "fresh", 1 }, { lab.q:get("k").result, lab.q:get("k").progress, lab.q:stats().totals.done })
    assert.matches("the lease on queue q was lost", stale:output())
  end)

  it("lasts while a handler spins for five leases and then blocks in C for five", function()
    fill(400)
    local body = [[
      note("job", job.id)
      if args.n == 200 then
        local stop = core.now() + 5
        while core.now() < stop do end
        os.execute("sleep 5")
      end
    ]]
    lab:worker(body, { lease = 1 })
    lab:worker(body, { lease = 1 })
    local stats = lab:await_stat("done", 400)
    assert.same({ 400, 0 }, { #lab:notes("job"), stats.totals.retried })
  end)

  it("survives an outage that is longer than itself", function()
    local proxy = lab:proxy()
    assert(lab.q:enqueue("job", {}, { id = "k" }))
    for _ = 1, 2 do
      lab:worker([[note("start", job.id) await("go")]], { lease = 1.5, client = { url = proxy.url } })
    end
    lab:await_notes("start")
    lab:await_stat("workers", 2)
    proxy.order("refuse")
    lab:await_stat("workers", 0)
    core.sleep(1)
    proxy.order("accept")
    lab:await_stat("workers", 2)
    core.sleep(2) -- past the time when the idle worker may reap again
    lab:release("go")
    assert.equal(0, lab:await_stat("done", 1).totals.retried)
    assert.same({ "k" }, lab:notes("start"))
  end)

  it("and a delay go by Redis's clock, whatever the clients' clocks say", function()
    local function skewed(offset, source)
      local prelude = ("local client = require('jobq').new({ url = %q }) "):format(lab.server.url)
      local library = lab:shell("ls /usr/lib/*/faketime/libfaketimeMT.so.1"):match("%S+")
      local preload = "LD_PRELOAD=" .. (os.getenv("LD_PRELOAD") or "") .. " " .. library
      return lab:spawn({
        "env",
        preload,
        "FAKETIME=" .. offset,
        "DONT_FAKE_MONOTONIC=1",
        Lab.LUA,
        "-e",
        prelude .. source,
      })
    end
    local producer =
      skewed("+1h", [[print(os.time()) client:queue("q"):enqueue("job", {}, { id = "k", delay = 0.5, keep = 99 })]])
    producer:wait()
    assert.near(lab:now() + 3600, tonumber(producer:output()), 60)
    local work =
      [[client:worker({ queues = { "q" }, lease = 1 }):handle("job", function() os.execute("sleep 2") end):run()]]
    skewed("-1h", work)
    skewed("+1h", work)
    local job = assert(lab.q:wait("k", 30))
    assert.near(job.enqueued_at + 0.5, job.run_at, 0.001)
    assert.near(lab:now(), job.enqueued_at, 60)
    assert.is_true(job.ended_at >= job.run_at + 2)
    assert.equal(1, job.attempt)
  end)
end)
