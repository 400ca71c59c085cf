local Lab = require("spec.support.lab")
local jobq = require("jobq")
local leftovers = require("spec.chaos.leftovers")
local loader = require("spec.support.loader")
local testing = require("jobq.testing")
local workflows = require("spec.support.workflows")

local HOLDER = [[job:acquire({ client:limiter("host", { concurrency = args.limit or 1 }), args.host })
note("holds", job.id) await(job.id)]]

local function figures(limiter, key)
  local stats = assert(limiter:stats(key))
  return stats.held .. " held, " .. stats.waiting .. " waiting"
end

local function await_figures(limiter, key, expected)
  Lab.eventually(function()
    return figures(limiter, key) == expected, figures(limiter, key)
  end)
end

local function enqueue(queue, ids, args, options)
  for id in ids:gmatch("%S+") do
    assert(queue:enqueue("job", args, require("spec.support.merged")({ id = id }, options)))
  end
end

--- Returns a function that runs what it can, and returns the ids of the jobs that have got past `acquire`.
local function runner(lab, acquire, options)
  local passed = {}
  local worker = workflows.worker(lab, {
    job = function(args, job)
      acquire(job, args)
      table.insert(passed, job.id)
    end,
  }, options)
  return function()
    passed = {}
    local runs = assert(worker:run({ burst = true }))
    return table.concat(passed, " "), runs
  end
end

--- The same, for jobs that each want one limiter, with the `key` and the `cost` of their arguments.
local function runner_of(lab, limiter, options)
  return runner(lab, function(job, args)
    job:acquire({ limiter, args.key, cost = args.cost })
  end, options)
end

describe("a limiter's rate", function()
  local lab = Lab.each_with_clock(before_each, after_each)
  local api, run

  before_each(function()
    api = lab.client:limiter("api", { rate = { 3, 60 } })
    run = runner_of(lab, api, { queues = { "q", "other" } })
  end)

  it("has a line that counts towards its queue's max_waiting", function()
    assert(lab.q:configure({ max_waiting = 4 }))
    enqueue(lab.q, "a b c d")
    assert.equal("a b c", (run()))
    enqueue(lab.q, "e f g")
    assert.equal("", (run()))
    assert.equal("queue_full", select(3, lab.q:enqueue("job", {}, { id = "h" })))
    assert(lab.q:cancel("g"))
    enqueue(lab.q, "h")
    assert.equal("queue_full", select(3, lab.q:enqueue("job", {}, { id = "i" })))
    lab.clock:step(61)
    assert.equal("d e f", (run()))
    enqueue(lab.q, "i j k")
    assert.equal("queue_full", select(3, lab.q:enqueue("job", {}, { id = "l" })))
  end)

  it("has a line that a schedule cannot grow past its queue's max_waiting", function()
    run = runner_of(lab, lab.client:limiter("hourly", { rate = { 1, 3600 } }))
    assert(lab.q:configure({ max_waiting = 2 }))
    assert(lab.q:schedule("tick", { every = 60, name = "job" }))
    for _ = 1, 6 do
      lab.clock:step(60)
      run()
    end
    local stats = lab.q:stats()
    assert.same({ 1, 2, 3 }, { stats.totals.done, stats.blocked, stats.totals.duplicates })
  end)

  it("binds every queue, and wakes each job once, in its turn", function()
    enqueue(lab.q, "a b c d e f g")
    assert.same({ "a b c", 7 }, { run() })
    enqueue(lab.client:queue("other"), "h")
    assert.same({ "", 1 }, { run() })
    local job, link = lab.q:get("d"), lab.q:explain("d")[1]
    assert.same({ "blocked", "limiter", "api", 0 }, { job.state, job.reason, job.limiter, job.attempt })
    assert.same({ "limiter", "It waits for its turn at the limiter 'api'." }, { link.reason, link.message })
    assert.equal("0 held, 5 waiting", figures(api))
    for _, expected in ipairs({ { 58, "", 0 }, { 3, "d e f", 3 }, { 61, "g h", 2 } }) do
      lab.clock:step(expected[1])
      assert.same({ expected[2], expected[3] }, { run() })
    end
    lab.clock:step(61)
    assert.same({ "jobq:{#limiters}:meta" }, lab:keys("*limite*"))
  end)

  it("lets no cheap job pass a costly one", function()
    enqueue(lab.q, "first")
    enqueue(lab.q, "costly", { cost = 3 })
    enqueue(lab.q, "cheap")
    assert.equal("first", (run()))
    lab.clock:step(61)
    assert.equal("costly", (run()))
  end)

  for name, remove in pairs({
    ["is cancelled"] = function()
      assert(lab.q:cancel("costly"))
    end,
    ["is purged"] = function()
      assert(lab.q:purge("blocked"))
    end,
    ["is destroyed with its queue"] = function()
      assert(lab.q:destroy())
    end,
    ["expires"] = function()
      lab.clock:step(11)
    end,
    ["is evicted"] = function()
      lab:redis("DEL", "jobq:{q}:jobDetails:costly")
      lab.clock:step(3)
    end,
  }) do
    it("is not held up by a waiter that " .. name, function()
      enqueue(lab.q, "first")
      enqueue(lab.q, "costly", { cost = 3 }, { deadline = 10 })
      run()
      enqueue(lab.client:queue("other"), "cheap")
      assert.equal("", (run()))
      remove()
      assert.same({ "cheap", "0 held, 0 waiting" }, { run(), figures(api) })
    end)
  end

  it("is not held up by the waiters of a paused queue, which keep their place", function()
    enqueue(lab.q, "a b c d e f g h")
    run()
    enqueue(lab.client:queue("other"), "last")
    assert(run() and lab.q:pause())
    lab.clock:step(61)
    assert.equal("last", (run()))
    assert(lab.q:resume())
    assert.equal(2, select(2, run():gsub("%a", "")))
  end)

  it("wakes no more of a busy queue's jobs than it has room for, lets others pass, and starves neither", function()
    local other = lab.client:queue("other")
    assert(api:throttle(10))
    enqueue(lab.q, "costly", { cost = 3 })
    enqueue(lab.q, "a b c d e")
    assert(run() and lab.q:configure({ concurrency = 1 }) and lab.q:enqueue("slow", {}, { id = "slow", priority = 1 }))
    lab:worker('note("began", 1) await("slow")', { run = "{ max_jobs = 1 }", lease = 3600 })
    lab:await_notes("began", 1)
    enqueue(other, "x y")
    run()
    lab.clock:step(11)
    run()
    lab.clock:step(2)
    assert.same({ "x y", 1 }, { run(), lab.q:stats().waiting })
    lab:release("slow")
    lab:await_notes("ran", 1)
    assert.equal("", (run()))
    enqueue(other, "z")
    assert(run() and lab.q:configure({ rate = { 1, 64 } }) and lab.q:enqueue("job", { key = "free" }) and run())
    for _, step in ipairs({ { 61, "" }, { 2, "" }, { 2, "costly" } }) do
      lab.clock:step(step[1])
      assert.equal(step[2], (run()))
    end
  end)

  it("is apart for each key, whatever its bytes, and leaves nothing of an idle one", function()
    for n, key in ipairs({ "a", "a\0", "}{", "\255\n", ("k"):rep(512), 7 }) do
      assert(lab.q:enqueue_many({ { "job", { key = key, cost = 3 }, { id = n } }, { "job", { key = key } } }))
    end
    assert.equal("1 2 3 4 5 6", (run()))
    assert.same({ "0 held, 1 waiting", "0 held, 0 waiting" }, { figures(api, "7"), figures(api, "b") })
    for _ = 1, 2 do
      lab.clock:step(61)
      run()
    end
    assert.same({ "jobq:{#limiters}:meta" }, lab:keys("*limite*"))
  end)

  it("grants nothing while it is throttled", function()
    assert(api:throttle(600, "k") and api:throttle(1, "k"))
    assert.near(lab:now() + 600, api:stats("k").throttled_until, 5)
    enqueue(lab.q, "a b", { key = "k" })
    enqueue(lab.q, "free")
    assert.equal("free", (run()))
    assert(api:throttle(0, "k"))
    assert.same({ "waiting", nil }, { lab.q:get("a").state, api:stats("k").throttled_until })
    assert.equal("a b", (run()))
  end)

  it("strands nothing when the clock goes back", function()
    enqueue(lab.q, "a b c d")
    run()
    lab.clock:step(-86400)
    assert.equal("", (run()))
    lab.clock:step(61)
    assert.equal("d", (run()))
  end)

  it("strands nothing when Redis has lost the limiters", function()
    enqueue(lab.q, "a b c d")
    run()
    lab:redis("DEL", (table.unpack or unpack)(lab:keys("*{#limiters}*")))
    lab.clock:step(6)
    assert.equal("d", (run()))
  end)

  it("goes by the limits of each job's own release", function()
    enqueue(lab.q, "a b c d", { cost = 1 })
    run()
    enqueue(lab.q, "costly", { cost = 10 })
    local generous = runner_of(lab, lab.client:limiter("api", { rate = { 10, 1 } }))
    assert.equal("", (generous()))
    lab.clock:step(61)
    assert.equal("d", (generous()))
    lab.clock:step(2)
    assert.equal("costly", (generous()))
  end)

  it("drains a full Redis", function()
    enqueue(lab.q, "a b c d e")
    lab:redis("CONFIG", "SET", "maxmemory", "1")
    assert.equal("a b c", (run()))
    lab.clock:step(61)
    assert.equal("d e", (run()))
  end)

  it("keeps the head of an ordered group, on any partition", function()
    assert(lab.q:configure({ ordered = true, partitions = 3 }))
    enqueue(lab.q, "a b", { cost = 3 }, { group = "g" })
    enqueue(lab.q, "c", { key = "free" }, { group = "g" })
    assert.equal("a", (run()))
    assert.same({ "ordered", "limiter" }, { lab.q:explain("c")[1].reason, lab.q:explain("c")[2].reason })
    lab.clock:step(61)
    assert.equal("b c", (run()))
  end)

  it("makes a new request for a waiter's id its follow-up", function()
    enqueue(lab.q, "a b", { cost = 3 })
    run()
    assert.equal("queued", select(2, lab.q:enqueue("job", { key = "free" }, { id = "b", replace = true })))
    lab.clock:step(61)
    assert.equal("b b", (run()))
  end)

  it("lets a job that calls it twice outside steps through, however busy both limiters are", function()
    local second = lab.client:limiter("second", { rate = { 1, 60 } })
    run = runner(lab, function(job, args)
      job:acquire({ api, cost = 3 })
      return args.both and job:acquire(second)
    end)
    assert(second:throttle(100))
    enqueue(lab.q, "both", { both = true })
    assert.equal("", (run()))
    enqueue(lab.q, "a b c d")
    local passed = {}
    for round = 1, 3 do
      lab.clock:step(61)
      passed[round] = run()
    end
    assert.same({ "a", "both", "b" }, passed)
  end)

  it("pages through steps at its pace, and refuses the same loop outside steps", function()
    local calls = {}
    run = runner(lab, function(job, args)
      for n = 1, 7 do
        local function call()
          job:acquire({ api, job.id })
          calls[job.id] = (calls[job.id] or 0) + 1
        end
        (args.steps and job.step or function()
          call()
        end)(job, "page " .. n, call)
      end
    end)
    enqueue(lab.q, "steps", { steps = true })
    enqueue(lab.q, "loop")
    for _, expected in ipairs({ 3, 6, 7 }) do
      run()
      assert.equal(expected, calls.steps)
      lab.clock:step(61)
    end
    assert.equal("dead", lab.q:get("loop").state)
    assert.matches("limiter 'api' has no room.* in a step", lab.q:get("loop").error)
  end)
end)

describe("a limiter's concurrency", function()
  local lab = Lab.each(before_each, after_each)
  local hosts

  before_each(function()
    hosts = lab.client:limiter("host", { concurrency = 1 })
  end)

  local function hold(host, options)
    enqueue(lab.client:queue("holders"), "holder", { host = host }, { attempts = 1 })
    local process = lab:worker(HOLDER, require("spec.support.merged")({ queues = { "holders" } }, options))
    lab:await_notes("holds", 1)
    return process
  end

  it("is held until the run ends, and then goes to the next job, whose queue has another worker", function()
    hold("x", { lease = 0.5 })
    enqueue(lab.q, "a b", { host = "x" })
    lab:worker(HOLDER)
    await_figures(hosts, "x", "1 held, 2 waiting")
    jobq.sleep(1) -- A handler that blocks keeps its slot past its lease.
    assert.same({ "holder" }, lab:notes("holds"))
    for _, id in ipairs({ "holder", "a", "b" }) do
      lab:release(id)
    end
    assert.same({ "holder", "a", "b" }, lab:await_notes("holds", 3))
    await_figures(hosts, "x", "0 held, 0 waiting")
  end)

  it("comes back from a dead worker, whose queue has no other", function()
    hold("x", { lease = 0.5 }):kill()
    enqueue(lab.q, "a", { host = "x" })
    lab:worker(HOLDER)
    assert.same({ "holder", "a" }, lab:await_notes("holds", 2))
    assert.equal("1 held, 0 waiting", figures(hosts, "x"))
  end)

  it("is held until its step ends, also by a failure", function()
    local seen = {}
    enqueue(lab.q, "a")
    runner(lab, function(job)
      for _, key in ipairs({ "good", "bad" }) do
        pcall(job.step, job, key, function()
          job:acquire(hosts)
          table.insert(seen, hosts:stats().held)
          assert(key == "good")
        end)
        table.insert(seen, hosts:stats().held)
      end
    end)()
    assert.same({ 1, 0, 1, 0 }, seen)
  end)

  for _, slots in ipairs({ 1, 4 }) do
    it(("comes back after a failure, a timeout and a sleep, with %d slots"):format(slots), function()
      enqueue(lab.q, "fails spins sleeps", {}, { timeout = 0.1, attempts = 1 })
      enqueue(lab.q, "last")
      local passed = runner(lab, function(job)
        job:acquire(hosts)
        assert(job.id ~= "fails")
        while job.id == "spins" do
          jobq.sleep(0.005)
        end
        return job.id == "sleeps" and job:sleep("nap", 600)
      end, { concurrency = slots })()
      assert.same({ "last", "0 held, 0 waiting" }, { passed, figures(hosts) })
    end)
  end

  it("lets jobs for a free host pass those for a full one, at a limiter that they share", function()
    hold("full")
    local api = lab.client:limiter("api", { rate = { 100, 60 } })
    local run = runner(lab, function(job, args)
      job:acquire(api, { hosts, args.host })
    end)
    assert(api:throttle(600))
    enqueue(lab.q, "a b", { host = "full" })
    enqueue(lab.q, "c d", { host = "free" })
    assert(run() and api:throttle(0))
    assert.same({ "c d", "0 held, 2 waiting" }, { run(), figures(api) })
  end)

  it("is never exceeded, and never deadlocks, with two limiters in either order", function()
    local other, inside, most = lab.client:limiter("other", { concurrency = 1 }), 0, 0
    assert(lab.q:enqueue_many(Lab.numbered(100)))
    local worker = workflows.worker(lab, {
      job = function(args, job)
        job:acquire(({ hosts, other })[args.n % 2 + 1], ({ other, hosts })[args.n % 2 + 1])
        inside = inside + 1
        most = math.max(most, inside)
        jobq.sleep(0.001)
        inside = inside - 1
      end,
    }, { concurrency = 10 })
    local runs = assert(testing.drain(worker))
    assert.same({ 1, 100, true, {} }, { most, lab.q:stats().totals.done, runs <= 250, leftovers({ lab.server }) })
  end)

  it("is granted once when the reply is lost", function()
    local proxy = lab:proxy()
    local client = lab:connect({ url = proxy.url })
    local both, seen = client:limiter("both", { concurrency = 1, rate = { 1, 60 } }), nil
    enqueue(lab.q, "a")
    proxy.order("drop " .. loader.pattern("acquire"))
    local worker = client:worker({ queues = { "q" } }):handle("job", function(_, job)
      job:acquire(both)
      seen = figures(both)
    end)
    assert.same({ 1, 1, "1 held, 0 waiting" }, { worker:run({ burst = true }), proxy.cuts(), seen })
  end)
end)

describe("a limiter, given bad input,", function()
  local lab = Lab.each(before_each, after_each)

  it("names a bad name or limit", function()
    for expected, given in pairs({
      ["the limiter's name must be"] = { "a b", { concurrency = 1 } },
      ["limiter 'a' needs the option"] = { "a" },
      ["option 'concurrency' must be"] = { "a", { concurrency = 0 } },
      ["option 'rate' must be"] = { "a", { rate = 5 } },
      ["unknown option 'limit'"] = { "a", { limit = 5 } },
    }) do
      assert.error_matches(function()
        lab.client:limiter(given[1], given[2])
      end, expected)
    end
    local api = lab.client:limiter("api", { concurrency = 1 })
    assert.same({ "too_big", "invalid" }, { Lab.code(api:stats(("k"):rep(513))), (Lab.code(api:throttle(1, {}))) })
  end)

  it("kills a job with a bad key or cost at once, in a worker as in testing.call", function()
    local api = lab.client:limiter("api", { concurrency = 4, rate = { 3, 1 } })
    for expected, given in pairs({
      ["1 to 8 limiters, got 0"] = {},
      ["1 to 8 limiters, got 9"] = { api, api, api, api, api, api, api, api, api },
      ["argument 2 must be a limiter"] = { api, "host" },
      ["unknown field 'kost'"] = { { api, kost = 2 } },
      ["limiter 'api': the cost must be .* got 0.5"] = { { api, cost = 0.5 } },
      ["limiter 'api': the cost 4 is above its limit of 3"] = { api, { api, cost = 3 } },
      ["the cost must be .* got boolean"] = { { api, cost = false } },
      ["two keys"] = { { api, "a", key = "b" } },
      ["limiter 'api': .*key"] = { { api, true } },
    }) do
      local worker = workflows.worker(lab, {
        job = function(_, job)
          job:acquire((table.unpack or unpack)(given))
        end,
      })
      local id = assert(lab.q:enqueue("job", {}, { dedup = false }))
      assert.same({ 1, "dead" }, { worker:run({ burst = true }), lab.q:get(id).state })
      assert.matches(expected, lab.q:get(id).error)
      assert.same({ nil, lab.q:get(id).error, "fatal" }, { testing.call(worker, "job") })
    end
  end)

  it("tells a batch handler that it cannot acquire, and is always granted in testing.call", function()
    local api = lab.client:limiter("api", { rate = { 1, 60 } })
    local worker = workflows.worker(lab, {
      single = function(_, job)
        return job:acquire(api) and job:acquire(api)
      end,
    })
    worker:handle_batch("job", function(jobs)
      jobs[1]:acquire(api)
    end)
    enqueue(lab.q, "a", {}, { attempts = 1 })
    assert(worker:run({ burst = true }))
    assert.matches("job:acquire is for a handler of single jobs", lab.q:get("a").error)
    assert.is_true(testing.call(worker, "single"))
  end)
end)
