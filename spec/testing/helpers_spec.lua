-- The helpers of jobq.testing for code that enqueues, for reports and batches, and for a test's Redis.
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")

describe("testing.client", function()
  local lab = Lab.each(before_each, after_each)

  local function use(client)
    client:use(function(request)
      request.opts.meta = { from = request.queue }
    end)
    local q, answers = client:queue("q", { attempts = 5 }), {}
    for i, call in ipairs({
      { "enqueue", "job", { n = 1.5 }, { delay = 60 } },
      { "enqueue", "job", { n = 1.5 }, { delay = 60 } },
      { "enqueue_later", "job", { n = 2 }, { id = 7 } },
      { "enqueue", "job", { n = 3 }, { id = 7, replace = true } },
      { "enqueue", "other", {}, { id = 7 } },
      { "enqueue", "job", { f = print } },
      { "enqueue", "job", {}, { dealy = 1 } },
      { "enqueue_many", { { "a" }, { "a" }, { "b", {}, { id = 7 } }, { "c" } } },
      { "enqueue_many", { { "d" }, { "e", { print } } } },
      { "enqueue", "job", {}, { id = 7, group = "other" } },
      { "configure", { rate = { 10, 1 } } },
      { "configure", { rate = 10 } },
      { "schedule", "tick", { cron = "@daily", name = "job" } },
      { "schedule", "tick", { cron = "61 * * * *", name = "job" } },
      { "id", "job", { n = 1.5 } },
    }) do
      answers[i] = { pcall(q[call[1]], q, call[2], call[3], call[4]) }
      answers[i][2] = answers[i][1] and answers[i][2] or not answers[i][1] and answers[i][2]:match("jobq: .*")
    end
    return answers
  end

  it("merges a request of an ordered group only with the latest", function()
    for _, client in ipairs({ lab.client, testing.client() }) do
      local q, statuses, ids = client:queue("q", { group = "lamp" }), {}, {}
      assert(q:configure({ ordered = true }))
      for i, name in ipairs({ "on", "on", "off", "on", "on" }) do
        ids[i], statuses[i] = assert(q:enqueue(name))
      end
      assert.same({ "queued", "duplicate", "queued", "queued", "duplicate" }, statuses)
      assert.same({ true, true, false }, { ids[1] == ids[2], ids[4] == ids[5], ids[1] == ids[4] })
    end
  end)

  it("answers and records as a real client and Redis do", function()
    local client = testing.client()
    assert.same(use(lab.client), use(client))
    assert.same({ 4, 0 }, { #client:enqueued("q"), #client:enqueued("other") })
    for _, job in ipairs(client:enqueued()) do
      local real = lab.q:get(job.id)
      assert.same(
        { queue = "q", id = real.id, name = real.name, args = real.args, opts = real.opts, meta = real.meta },
        job
      )
    end
    assert.is_true(testing.reset(client))
    assert.same({}, client:enqueued())
  end)

  it("never connects, and says so for a call that would", function()
    local client = testing.client({ url = lab.server.url })
    local q, worker = client:queue("q"), client:worker({ queues = { "q" } })
    assert(q:enqueue("job"))
    for _, call in ipairs({
      { q.stats, q },
      { client.queues, client },
      { worker.run, worker },
      { testing.drain, worker },
    }) do
      assert.matches("has no Redis: use testing.server", select(2, pcall(call[1], call[2])))
    end
    assert.matches("with a colon", select(2, pcall(q.enqueue, "job")))
    assert.same({ true, {} }, { client:close(), lab:keys("*") })
  end)
end)

describe("a called handler", function()
  local worker

  before_each(function()
    worker = testing.client():worker({ queues = { "q" } })
  end)

  it("has its traceback and its progress in the report", function()
    worker:handle("job", function(args, job)
      job:progress({ job.meta.trace, job.attempts, job.args.n })
      job:progress(1)
      return args.n == 1 and jobq.retry("busy", 5) or error("boom", 0)
    end)
    local report = testing.call(worker, "job", { n = 2 }, { report = true, meta = { trace = "t" }, attempts = 9 })
    assert.same({ "failed", "boom", { { "t", 9, 2 }, 1 } }, { report.code, report.message, report.progress })
    assert.matches("helpers_spec.lua:%d+", report.traceback)
    assert.same({ nil, "busy", "failed", 5 }, { testing.call(worker, "job", { n = 1 }, { meta = { trace = 1 } }) })
  end)

  it("for batches gets a batch of one, or the whole list", function()
    local wrapped = {}
    worker:use(function(job, run)
      wrapped[#wrapped + 1] = #job.jobs
      return run()
    end)
    worker:handle_batch("job", function(jobs)
      for _, job in ipairs(jobs) do
        if job.args.n < 3 then
          job:resolve(job.args.n == 1 and "one" or jobq.fatal("two"))
        end
      end
      return nil, "the rest"
    end, { size = 3 })
    assert.equal("one", testing.call(worker, "job", { n = 1 }))
    local reports = testing.call_batch(worker, "job", { { n = 1 }, { n = 2 }, { n = 3 } })
    assert.same(
      { "one", "fatal", "the rest", { 1, 3 } },
      { reports[1].result, reports[2].code, reports[3].message, wrapped }
    )
    assert.matches("^job 2: args.f", select(2, testing.call_batch(worker, "job", { {}, { f = print } })))
    assert.matches("at most 3", select(2, pcall(testing.call_batch, worker, "job", { {}, {}, {}, {} })))
    assert.matches("no batch handler for 'x'", select(2, pcall(testing.call_batch, worker, "x", { {} })))
  end)
end)

describe("with Redis", function()
  local lab = Lab.each(before_each, after_each)

  it("drain skips delays and backoffs, and follows jobs from queue to queue", function()
    assert(lab.q:configure({ partitions = 3 }))
    local worker, other = lab.client:worker({ queues = { "other", "q" } }), lab.client:queue("other")
    worker:handle("job", function(args, job)
      return job.attempt == 3 and other:enqueue("last", args, { delay = 86400 }) or nil, "not yet"
    end)
    worker:handle("last", function() end)
    assert(lab.q:enqueue_many(Lab.numbered(5, { delay = 3600, backoff = 600 })))
    assert.equal(20, testing.drain(worker))
    assert.same({ 5, 0 }, { other:stats().totals.done, testing.drain(worker) })
  end)

  it("drain stops at its bounds, and says what is left", function()
    local worker = lab.client:worker({ queues = { "q" } }):handle("job", function()
      return jobq.later(60)
    end)
    assert(lab.q:enqueue("job"))
    local expected = { "too_big", "jobs are left after max_jobs, 7 runs: 1 delayed in 'q'" }
    assert.same(expected, { Lab.code(testing.drain(worker, { max_jobs = 7 })) })
    assert.equal("timeout", (Lab.code(testing.drain(worker, { timeout = 0.05 }))))
    assert(lab.q:pause())
    assert.equal("conflict", (Lab.code(testing.drain(worker))))
  end)

  for _, layout in ipairs({ "namespaced", "plain" }) do
    it("reset leaves no key or marker of the " .. layout .. " layout, and those of others", function()
      local client = lab:connect({ layout = layout })
      lab:redis("SET", "session:1", "x")
      assert(lab:connect({ prefix = "jobq:other" }):queue("a"):enqueue("job"))
      local before = lab:keys("*")
      assert(client:queue("q"):enqueue_many(Lab.numbered(1500, { dedup = math.huge })))
      assert.is_true(testing.reset(client))
      assert.same(#before, #lab:keys("*"))
      assert.equal("queued", select(2, client:queue("q"):enqueue("job", { n = 1 })))
    end)
  end

  it("reset forgets schedules and settings, which the next test's worker would restore", function()
    assert(lab.q:schedule("tick", { every = 3600, name = "job" }) and lab.q:configure({ max_waiting = 1 }))
    lab:drain()
    assert(testing.reset(lab.client))
    lab:drain()
    assert.same({ {}, "" }, { lab.q:schedules(), lab:logged() })
  end)

  it("reset empties every node of a cluster", function()
    local cluster = Cluster.start(lab)
    local client = lab:connect(cluster.options)
    local q = client:queue("q")
    assert(q:configure({ partitions = 6 }) and q:enqueue_many(Lab.numbered(100)))
    assert.is_true(testing.reset(client))
    for _, node in ipairs(cluster.primaries) do
      assert.same({}, (Lab.ask(node, "KEYS", "*")))
    end
    assert(q:enqueue_many(Lab.numbered(100)))
    assert.equal(100, q:stats().waiting)
  end)
end)
