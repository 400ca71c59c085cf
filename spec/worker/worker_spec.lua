local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")
local loader = require("spec.support.loader")

describe("a worker", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(queue, count, options)
    return assert(lab.client:queue(queue):enqueue_many(Lab.numbered(count, options)))
  end

  it("gives each name its handler, and the rest to '*'", function()
    assert(lab.q:enqueue_many({ { "a", { n = 1 }, { id = "x" } }, { "b", nil, { id = "y" } } }))
    local worker, calls = lab.client:worker({ queues = { "q" } }), {}
    for _, name in ipairs({ "a", "*" }) do
      worker:handle(name, function(args, job)
        calls[#calls + 1] = { name, args, job.id, job.name, job.queue, job.attempt }
      end)
    end
    assert.equal(2, worker:run({ burst = true }))
    assert.same({ { "a", { n = 1 }, "x", "a", "q", 1 }, { "*", {}, "y", "b", "q", 1 } }, calls)
    assert.equal(0, worker:run({ burst = true }))
  end)

  it("goes on after whatever a handler raises or returns", function()
    local function recurse()
      return 1 + recurse()
    end
    -- stylua: ignore
    local cases = {
      { "boom$", error, "boom" },
      { "^{code = 7}$", error, { code = 7 } },
      { "^said$", error, { message = "said" } },
      { "raised nil", error },
      { "__tostring failed", error, setmetatable({}, { __tostring = error }) },
      { "^shown$", error, setmetatable({}, { __tostring = function() return "shown" end }) },
      { "^\0\255$", error, "\0\255" },
      { "stack overflow", recurse },
      { "yield", coroutine.yield },
      { "^no luck$", function() return nil, "no luck" end },
      { "^42$", function() return false, 42 end },
      { false, function() return false end },
      { false, function() return nil end },
      { false, function() return setmetatable({}, {}), "extra" end },
    }
    local ids = fill("q", #cases, { attempts = 1, keep = 60 })
    lab:drain(function(args)
      return cases[args.n][2](cases[args.n][3], 0)
    end)
    for i, case in ipairs(cases) do
      local job = lab.q:get(ids[i])
      assert.equal(case[1] and "dead" or "done", job.state)
      assert.matches(case[1] and case[1]:gsub("%z", "%%z") or "^$", job.error or "")
    end
    assert.not_matches("[%z\27]", lab:logged())
  end)

  it("retries with a backoff that doubles, to at most an hour, and then buries the job", function()
    local id = lab.q:enqueue("job", {}, { attempts = 9, backoff = 100 })
    for attempt = 1, 9 do
      local before = lab:now()
      lab:drain(function(_, job)
        error("attempt " .. job.attempt)
      end)
      local job, pause = lab.q:get(id), 100 * 2 ^ (attempt - 1)
      assert.same({ attempt < 9 and "delayed" or "dead", attempt }, { job.state, job.attempt })
      assert.matches("attempt " .. attempt, job.error)
      assert.matches("worker_spec.lua", job.traceback)
      if attempt < 9 then
        assert.is_true(job.run_at >= before + math.min(pause, 3600))
        assert.is_true(job.run_at <= lab:now() + math.min(pause * 1.25, 3600))
        lab:redis("ZADD", "jobq:{q}:delayed", 0, id)
        lab:redis("HSET", "jobq:{q}:meta", "due", 0)
        lab:redis("HDEL", "jobq:{q}:jobDetails:" .. id, "jobq:run_at")
      end
    end
    assert.same({ 8, 1 }, { lab.q:stats().totals.retried, lab.q:stats().totals.died })
  end)

  it("skips the retries for jobq.fatal, and uses no attempt for jobq.later", function()
    assert(lab.q:enqueue_many({ { "fatal", {}, { id = "f" } }, { "later", {}, { id = "l", attempts = 1 } } }))
    local attempts = {}
    lab:drain(function(_, job)
      attempts[#attempts + 1] = job.attempt
      return job.name == "fatal" and jobq.fatal("bad input") or #attempts < 4 and jobq.later(0.01)
    end, { max_jobs = 4 })
    assert.same({ 1, 1, 1, 1 }, attempts)
    assert.same({ "dead", "bad input" }, { lab.q:get("f").state, lab.q:get("f").error })
    assert.same({ 1, 0 }, { lab.q:stats().totals.done, lab.q:stats().totals.retried })
  end)

  it("keeps a result for `keep`, and is done even if the result cannot be stored", function()
    assert(lab.q:enqueue_many({ { "good", {}, { id = "g", keep = 50 } }, { "bad", {}, { id = "b", keep = 50 } } }))
    assert(lab.q:enqueue("bad", {}, { id = "unkept" }))
    lab:drain(function(_, job)
      return job.name == "good" and { pages = 3 } or { print }
    end)
    assert.same({ "done", { pages = 3 }, 1 }, { lab.q:get("g").state, lab.q:get("g").result, lab.q:get("g").attempt })
    assert.same({ "done" }, { lab.q:get("b").state, lab.q:get("b").result })
    assert.is_true(lab:redis("TTL", "jobq:{q}:finished:g") > 0 and lab:redis("TTL", "jobq:{q}:finished:g") <= 50)
    assert.equal("not_found", (Lab.code(lab.q:get("unkept"))))
    assert.equal(1, #lab.logs)
    assert.matches("job b .* result%[1%] cannot be stored", lab:logged())
  end)

  it("runs no more than max_jobs, and keeps the order of the rest", function()
    local ids = fill("q", 3000)
    local ran = lab:drain(nil, { max_jobs = 1234 })
    assert.same({ 1234, 1766, 0 }, { #ran, lab.q:stats().waiting, lab.q:stats().running })
    for _, id in
      ipairs(lab:drain(function(args, _, worker)
        return args.n == 2000 and worker:stop()
      end))
    do
      ran[#ran + 1] = id
    end
    assert.equal(2000, #ran)
    for _, id in ipairs(lab:drain()) do
      ran[#ran + 1] = id
    end
    assert.same(ids, ran)
  end)

  it("serves queues in strict order, and goes back for what arrives meanwhile", function()
    fill("low", 3)
    fill("high", 2)
    local worker, order = lab.client:worker({ queues = { "high", "low" } }), {}
    worker:handle("job", function(args, job)
      order[#order + 1] = job.queue .. args.n
      return order[#order] == "low1" and lab.client:queue("high"):enqueue("job", { n = 3 })
    end)
    worker:run({ burst = true })
    assert.same({ "high1", "high2", "low1", "high3", "low2", "low3" }, order)
  end)

  it("serves weighted queues in proportion", function()
    fill("a", 2000)
    fill("b", 2000)
    local worker, counts = lab.client:worker({ queues = { a = 3, b = 1, idle = 10 } }), { a = 0, b = 0 }
    worker:handle("job", function(_, job)
      counts[job.queue] = counts[job.queue] + 1
    end)
    worker:run({ max_jobs = 1000 })
    assert.near(750, counts.a, 15)
    assert.equal(3000, worker:run({ burst = true }))
  end)

  it("wraps handlers in middleware, the first outermost, and tells listeners what became of each job", function()
    assert(lab.q:enqueue_many({ { "good" }, { "bad", {}, { attempts = 2, backoff = 0 } } }))
    local worker, trace, events = lab.client:worker({ queues = { "q" } }), {}, {}
    local function layer(name)
      return function(job, run)
        trace[#trace + 1] = name .. ">" .. job.name
        return run()
      end
    end
    worker:use(layer("outer"))
    worker:handle("*", function(_, job)
      return job.name == "good" and "result", "no"
    end)
    worker:use(layer("inner"))
    for _, event in ipairs({ "done", "retry", "dead" }) do
      worker:on(event, error)
      worker:on(event, function(job, value)
        events[#events + 1] = table.concat({ event, job.name, job.attempt, value }, " ")
      end)
    end
    worker:run({ burst = true })
    assert.same({ "outer>good", "inner>good", "outer>bad", "inner>bad", "outer>bad", "inner>bad" }, trace)
    assert.same({ "done good 1 result", "retry bad 1 no", "dead bad 2 no" }, events)
    assert.matches("a 'done' listener failed", lab:logged())
  end)

  it("blocks while idle, and is woken by an enqueue", function()
    lab:worker([[note("job", job.id)]])
    lab:await_stat("workers", 1)
    local function calls()
      return loader.count_calls(lab.server)
    end
    local started, before = core.now(), calls()
    core.sleep(1.5)
    assert.is_true(calls() - before <= 3 * (core.now() - started) + 2)
    Lab.eventually(function()
      return lab:redis("INFO", "clients"):find("blocked_clients:1")
    end)
    local blocks = lab:redis("INFO", "commandstats"):match("cmdstat_blpop:calls=(%d+)") or 0
    for i = 1, 20 do
      assert(lab.q:enqueue("job", {}, { id = i }))
      lab:await_notes("job", i)
    end
    assert.is_true(lab:redis("INFO", "commandstats"):match("cmdstat_blpop:calls=(%d+)") - blocks >= 10)
  end)

  it("holds no job, finished or unstarted, behind a slow one", function()
    fill("q", 3000)
    lab:worker([[if args.n == 1500 then note("slow", job.id) await("go") end]])
    local id = lab:await_notes("slow")[1]
    local stats = lab:await_stat("running", 1)
    assert.same({ 1499, 1500 }, { stats.totals.done, stats.waiting })
    local worker = Lab.eventually(function()
      return lab.client:workers()[1].job and lab.client:workers()[1]
    end)
    assert.same({ id, "job", "q", { "q" } }, { worker.job.id, worker.job.name, worker.job.queue, worker.queues })
    assert.same({ "running", worker.id }, { lab.q:get(id).state, lab.q:get(id).worker })
    local expected = 1501
    lab:drain(function(args)
      expected = args.n == expected and expected + 1 or 0
    end)
    assert.equal(3001, expected)
  end)

  it("bounds a batch of large jobs in bytes", function()
    fill("q", 2000)
    for i = 1, 40 do
      assert(lab.q:enqueue("large", { n = i, blob = ("x"):rep(512 * 1024) }))
    end
    local most = 0
    lab:drain(function(_, job)
      for _, id in ipairs(job.name == "large" and lab:redis("HKEYS", "jobq:{q}:running") or {}) do
        most = most + (lab:redis("HEXISTS", "jobq:{q}:jobDetails:" .. id, "blob"))
      end
    end)
    assert.is_true(most >= 40 and most <= 40 * 8)
  end)

  it("runs a job that takes longer to decode than a batch may run", function()
    local rows = {}
    for i = 1, 400000 do
      rows[i] = { id = i, ok = true }
    end
    assert(lab.q:enqueue("job", { rows = rows }, { id = "large" }))
    lab:worker([[note("rows", #args.rows)]])
    assert.same({ "400000" }, lab:await_notes("rows"))
  end)

  it("finds a job on an empty queue while it is busy with another, and leaves both", function()
    fill("light", 20000)
    local worker, before = lab.client:worker({ queues = { light = 1, heavy = 100 } }), nil
    worker:handle("job", function(args, job)
      before = job.queue == "heavy" and lab.client:queue("light"):stats().waiting or before
      return job.queue == "light" and args.n == 100 and fill("heavy", 1) and nil
    end)
    worker:run({ max_jobs = 10000 })
    assert.is_true(before > 10000)
    assert.same({}, lab.client:workers())
  end)

  it("never compares a handler's values", function()
    local odd = setmetatable({ print }, { __eq = error })
    odd = jit and require("ffi").metatype("struct { int x; }", { __eq = error })() or odd
    fill("q", 2, { keep = 60, attempts = 1 })
    lab:drain(function(args)
      return args.n == 1 and odd, odd
    end)
    assert.same({ 1, 1 }, { lab.q:stats().totals.done, lab.q:stats().dead })
  end)

  it("that is alone and in a large batch has running jobs like any other", function()
    local ids, seen = fill("q", 9000, { dedup = 0 }), {}
    local looks = {
      [3000] = function(id)
        return lab.q:get(id).state
      end,
      [6000] = function()
        return (select(2, lab.q:enqueue("job", { n = 6000 })))
      end,
      [8500] = function(id)
        return lab.q:cancel(id)
      end,
    }
    local ran = lab:drain(function(args, job)
      local look = looks[args.n]
      seen[#seen + 1], looks[args.n] = look and look(job.id), nil
    end)
    assert.same({ "running", "queued", true }, seen)
    assert.same({ 9001, ids[6000] }, { #ran, ran[9001] })
    assert.same({ 9000, 1, {} }, { lab.q:stats().totals.done, lab.q:stats().totals.cancelled, lab:keys("*running") })
  end)
end)
