local Lab = require("spec.support.lab")
local core = require("jobq.core")
local cqueues = require("cqueues")
local jobq = require("jobq")

-- LuaJIT runs no hook in compiled code.
local INTERPRETED = "if jit then jit.off() end"
local AWAIT = [[local function pass(gate) while not io.open(DIR .. "/" .. gate) do jobq.sleep(0.02) end end ]]

describe("a concurrent worker", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(count, options)
    return assert(lab.q:enqueue_many(Lab.numbered(count, options)))
  end

  local function worker_of(concurrency, handler)
    return lab.client:worker({ queues = { "q" }, concurrency = concurrency }):handle("*", handler)
  end

  it("runs as many handlers at once as it may, and no more", function()
    fill(600)
    local running, most = 0, 0
    local worker = worker_of(200, function()
      running = running + 1
      most = math.max(most, running)
      repeat
        jobq.sleep(0.005)
      until most >= 200
      running = running - 1
    end)
    assert.equal(600, worker:run({ burst = true }))
    assert.same({ 200, 600, 0 }, { most, lab.q:stats().totals.done, lab.q:stats().running })
  end)

  it("starts exactly max_jobs, and in a burst also runs what its last handlers enqueue", function()
    fill(100)
    local started = 0
    local worker = worker_of(50, function(args)
      started = started + 1
      jobq.sleep(0.02)
      return args.n and args.n > 95 and args.n < 110 and assert(lab.q:enqueue("job", { n = args.n + 5 }))
    end)
    assert.same({ 10, 10, 90 }, { worker:run({ max_jobs = 10 }), started, lab.q:stats().waiting })
    assert.equal(104, worker:run({ burst = true }))
  end)

  it("refills a freed slot, and announces its job, while a slow job holds another", function()
    fill(50)
    local done = 0
    local worker = worker_of(2, function(args)
      while args.n == 1 and done < 49 do
        jobq.sleep(0.01)
      end
    end)
    worker:on("done", function()
      jobq.sleep(0.001)
      done = done + 1
    end)
    assert.same({ 50, 50 }, { worker:run({ burst = true }), done })
  end)

  it("gives each job its own timeout, cancel and progress", function()
    assert(lab.q:enqueue_many({
      { "stuck", {}, { id = "stuck", timeout = 0.2, attempts = 1 } },
      { "victim", {}, { id = "victim", keep = 60 } },
      { "other", {}, { id = "other", keep = 60 } },
    }))
    local heard
    worker_of(3, function(_, job)
      assert(job:progress(job.name))
      if job.name == "stuck" then
        cqueues.sleep(600)
      elseif job.name == "victim" then
        assert(lab.q:cancel("victim"))
        while not job:cancelled() do
          jobq.sleep(0.01)
        end
        heard = true
      else
        while not heard or lab.q:get("stuck").state ~= "dead" do
          assert(not job:cancelled())
          jobq.sleep(0.01)
        end
      end
    end):run({ burst = true })
    local stuck, other = lab.q:get("stuck"), lab.q:get("other")
    assert.same({ "timeout: still running after 0.2 s", "stuck" }, { stuck.error, stuck.progress })
    assert.matches("concurrency_spec.lua", stuck.traceback)
    assert.same(
      { "cancelled", "done", "other", 1 },
      { lab.q:get("victim").state, other.state, other.progress, other.attempt }
    )
  end)

  if not jit then
    it("closes the to-be-closed variables of a handler that times out while it waits", function()
      fill(1, { timeout = 0.05, attempts = 1 })
      local closed
      local source = "local jobq, guard = ... return function() local _ <close> = guard jobq.sleep(600) end"
      local guard = setmetatable({}, {
        __close = function()
          closed = true
        end,
      })
      worker_of(2, assert(load(source))(jobq, guard)):run({ burst = true })
      assert.same({ true, 1 }, { closed, lab.q:stats().dead })
    end)
  end

  it("interrupts a handler that computes past its timeout, and disturbs no other", function()
    assert(
      lab.q:enqueue_many({ { "wait", {}, { keep = 60, id = "w" } }, { "spin", {}, { timeout = 0.2, attempts = 1 } } })
    )
    local body = [[while job.name == "spin" do pcall(function() while true do end end) end jobq.sleep(0.5)]]
    local worker = lab:worker(body, { concurrency = 5, setup = INTERPRETED, run = "{ burst = true }" })
    assert.same({ "exit", 0 }, { worker:wait() })
    assert.same({ 1, "done", 1 }, { lab.q:stats().dead, lab.q:get("w").state, lab.q:get("w").attempt })
  end)

  it("fails only the job whose handler yields out of turn, or raises what is no string", function()
    local ids = fill(40, { attempts = 1, keep = 60 })
    worker_of(10, function(args)
      jobq.sleep(0.005)
      cqueues.poll()
      if args.n == 3 then
        coroutine.yield("mine")
      elseif args.n == 4 then
        error({ code = 7 })
      elseif args.n == 5 then -- A jobq call in the handler's own coroutine must not yield to that.
        return coroutine.wrap(function()
          return lab.q:stats().paused
        end)()
      end
    end):run({ burst = true })
    assert.matches("yielded out of turn", lab.q:get(ids[3]).error)
    assert.same(
      { "{code = 7}", false, 38 },
      { lab.q:get(ids[4]).error, lab.q:get(ids[5]).result, lab.q:stats().totals.done }
    )
  end)

  it("keeps every lease while one handler blocks the loop", function()
    fill(20)
    local body = [[note("job", job.id) jobq.sleep(0.3) if args.n == 1 then os.execute("sleep 4") end]]
    lab:worker(body, { concurrency = 20, lease = 1 })
    lab:await_notes("job", 20)
    lab:worker(body, { lease = 1 })
    assert.same({ 0, 20 }, { lab:await_stat("done", 20).totals.retried, #lab:notes("job") })
  end)

  it("on SIGTERM lets jobs finish within the grace period, hands back the others uncharged, and starts none", function()
    fill(130, { attempts = 1 })
    local body = AWAIT .. [[note("start", job.id) pass(args.n % 2 == 0 and "go" or "never")]]
    local worker = lab:worker(body, { concurrency = 100, grace = 2 })
    lab:await_notes("start", 100)
    worker:signal("TERM")
    lab:release("go")
    assert.same({ "exit", 0 }, { worker:wait() })
    local stats = lab.q:stats()
    assert.same(
      { 100, 50, 80, 0, 0 },
      { #lab:notes("start"), stats.totals.done, stats.waiting, stats.running, stats.dead }
    )
  end)

  it("charges none of the jobs in a crash, across queues too, until one has been at several", function()
    assert(lab.client:queue("other"):enqueue("poison", {}, { id = "p", attempts = 2 }))
    fill(1, { attempts = 1 })
    local body = [[
      jobq.sleep(0.2)
      if job.name == "poison" then require("jobq.process").kill(core.pid(), "KILL") end
      jobq.sleep(0.2)
    ]]
    local options = { queues = { "other", "q" }, concurrency = 10, lease = 0.5 }
    for _ = 1, 4 do
      assert.same({ "signal", 9 }, { lab:worker(body, options):wait() })
    end
    lab:worker(body, options)
    lab:await_stat("dead", 1, lab.client:queue("other"))
    assert.equal(0, lab:await_stat("done", 1).dead)
  end)

  it("shows its slots and its 20 oldest jobs, on at most four connections", function()
    local queues = {}
    for i = 1, 30 do
      queues[i] = "q" .. i
      assert(lab.client:queue(queues[i]):enqueue("job", { n = i }))
    end
    local _, before = lab:redis("CLIENT", "LIST"):gsub("\n", "")
    lab:worker(AWAIT .. [[pass("go")]], { queues = queues, concurrency = 60, release = "v7" })
    local worker = Lab.eventually(function()
      local found = lab.client:workers()[1]
      return found and found.running == 30 and #found.jobs == 20 and found.busy > 0.3 and found
    end)
    assert.same({ 60, "v7", worker.jobs[1] }, { worker.concurrency, worker.release, worker.job })
    assert.is_true(worker.busy <= 0.5 and worker.job.age >= worker.jobs[20].age)
    assert.near(os.time(), worker.started_at, 120)
    assert.is_true(select(2, lab:redis("CLIENT", "LIST"):gsub("\n", "")) - before <= 4)
  end)

  it("is listed with its slots and release from the first, though Redis refused its first sync", function()
    lab:worker("", { concurrency = 60, release = "v7" }) -- The queue does not exist yet.
    local worker = Lab.eventually(function()
      return lab.client:workers()[1]
    end)
    assert.same({ 60, "v7" }, { worker.concurrency, worker.release })
  end)

  it("shares the controller that it is run in, where producers yield too", function()
    local proxy = lab:delay(50)
    local client, controller, ticks, ran = lab:connect({ url = proxy.url }), cqueues.new(), 0, nil
    local worker = client:worker({ queues = { "q" } }):handle("job", function()
      return "result"
    end)
    controller:wrap(function()
      ran = worker:run()
    end)
    controller:wrap(function()
      local before = ticks
      local id = assert(client:queue("q"):enqueue("job", { big = ("x"):rep(4e6) }, { keep = 60 }))
      assert.is_true(ticks > before)
      assert.equal("result", client:queue("q"):wait(id, 30).result)
      worker:stop()
    end)
    controller:wrap(function()
      while not ran do
        ticks = ticks + 1
        jobq.sleep(0.001)
      end
    end)
    assert(controller:loop())
    assert.equal(1, ran)
  end)

  it("names what is wrong with its options before it fetches", function()
    for _, concurrency in ipairs({ 0, 10001, 1.5, "5" }) do
      assert.error_matches(function()
        worker_of(concurrency, print)
      end, "option 'concurrency' must be a whole number from 1 to 10000")
    end
    assert.error_matches(function()
      worker_of(1, print):start()
    end, "use worker:run")
    fill(1)
    local worker = lab:worker("", { concurrency = 2, setup = [[package.preload.cqueues = error]] })
    assert.same({ "exit", 1 }, { worker:wait() })
    assert.matches("needs cqueues: install", worker:output())
    assert.equal(1, lab.q:stats().waiting)
  end)

  it("has a jobq.sleep that blocks where it cannot yield", function()
    local began = core.now()
    jobq.sleep(0.03)
    assert.is_true(core.now() - began >= 0.03)
    assert.error_matches(function()
      jobq.sleep("soon")
    end, "the time must be a number of seconds")
  end)
end)
