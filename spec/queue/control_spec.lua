local Lab = require("spec.support.lab")
local jobq = require("jobq")

describe("a queue", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(count, options, name)
    local jobs = {}
    for i = 1, count do
      jobs[i] = { name or "job", { n = i }, options }
    end
    return assert(lab.q:enqueue_many(jobs))
  end

  local function listed(state, limit)
    local ids, cursor = {}, nil
    repeat
      local records
      records, cursor = assert(lab.q:list(state, { cursor = cursor, limit = limit }))
      assert.is_true(#records <= (limit or 100))
      for _, record in ipairs(records) do
        assert.equal(state, record.state)
        ids[#ids + 1] = record.id
      end
    until not cursor
    return ids
  end

  it("runs a higher priority first, and each priority in order", function()
    local expected = {}
    for _, priority in ipairs({ -5, 0, 3, 2147483647, -1 }) do
      for i, id in ipairs(fill(30, { priority = priority }, "p" .. priority)) do
        expected[#expected + 1] = { id = id, order = -priority * 100 + i }
      end
    end
    table.sort(expected, function(a, b)
      return a.order < b.order
    end)
    for i, job in ipairs(expected) do
      expected[i] = job.id
    end
    assert.same(expected, listed("waiting", 7))
    assert.same(expected, lab:drain())
  end)

  it("holds a job until its delay or time, and keeps the order of those delayed together", function()
    local ids, at = fill(50, { delay = 0.2 }), lab:now() + 100
    assert(lab.q:enqueue_many({ { "job", {}, { id = "future", at = at } }, { "job", {}, { id = "past", at = 1 } } }))
    assert.near(at, lab.q:get("future").run_at, 0.002)
    assert.same({ "past" }, lab:drain(nil, { max_jobs = 1 }))
    local due = lab.q:get(ids[1]).run_at
    assert.same(
      ids,
      lab:drain(function()
        assert.is_true(lab:now() >= due)
      end, { max_jobs = 50 })
    )
    assert.same({ 50 + 1, { "future" } }, { lab.q:stats().totals.done, listed("delayed") })
  end)

  it("drops what was not fetched within `expires`, but not a retry", function()
    assert(lab.q:enqueue("job", {}, { id = "retried", expires = 1.5, backoff = 1.6 }))
    lab:drain(error, { max_jobs = 1 })
    local ids = fill(700, { expires = 0.01, keep = 60 })
    Lab.eventually(function()
      return lab:now() > lab.q:get(ids[700]).enqueued_at + 0.02
    end)
    assert.same({ "retried" }, lab:drain(nil, { max_jobs = 1 }))
    assert.same({ "expired", 700 }, { lab.q:get(ids[1]).state, lab.q:stats().totals.expired })
    assert.same({ 700, 0, 0 }, { #listed("expired"), lab.q:stats().totals.lost, lab.q:stats().waiting })
  end)

  it("cancels waiting and delayed jobs anywhere in a long line, and takes their ids again", function()
    local ids = fill(500, { keep = 60 })
    assert(lab.q:enqueue_many({ { "job", {}, { id = "d", delay = 9 } }, { "job", {}, { id = "p", priority = 1 } } }))
    for _, id in ipairs({ "d", "p", ids[1], ids[200], ids[250], ids[500] }) do
      assert.is_true(lab.q:cancel(id))
      assert.equal("not_found", (Lab.code(lab.q:cancel(id))))
    end
    assert.same({ "cancelled", 496 }, { lab.q:get(ids[200]).state, lab.q:stats().waiting })
    assert.same({ ids[200], "queued" }, { lab.q:enqueue("job", { n = 200 }) })
    ids[501] = ids[200]
    for _, position in ipairs({ 500, 250, 200, 1 }) do
      table.remove(ids, position)
    end
    assert.same(ids, listed("waiting"))
    assert.same(ids, lab:drain())
    assert.same({ 6, 0, {} }, { lab.q:stats().totals.cancelled, lab.q:stats().totals.lost, lab:keys("*stale") })
  end)

  it("asks a running job to stop, and discards its result and its follow-up", function()
    assert(lab.q:enqueue("job", {}, { id = "k", keep = 60, dedup = 0 }))
    lab:worker([[
      note("start", tostring(job:cancelled()))
      repeat core.sleep(0.01) until job:cancelled()
      note("progress", select(3, job:progress(1)))
      return "late"
    ]])
    assert.same({ "false" }, lab:await_notes("start"))
    assert(lab.q:enqueue("job", {}, { id = "k", keep = 60 }))
    assert.is_true(lab.q:cancel("k"))
    assert.same({ "cancelled" }, { lab.q:get("k").state, lab.q:get("k").result })
    local stats = lab:await_stat("running", 0)
    assert.same({ 0, 2, 0 }, { stats.totals.done, stats.totals.cancelled, stats.waiting })
    assert.same({ { "conflict" }, {}, {} }, { lab:notes("progress"), lab:keys("*jobDetails*"), lab:keys("*absent") })
  end)

  it("revives dead jobs one by one, by name, by error or all, but not over a live copy", function()
    local ids = fill(400, { dedup = 0 }, "a")
    fill(350, {}, "b")
    lab:drain(function(args)
      return jobq.fatal(args.n % 2 == 0 and "even" or "odd")
    end)
    assert.equal("not_found", (Lab.code(lab.q:retry("nobody"))))
    assert.is_true(lab.q:retry(ids[1]))
    assert.same({ "waiting", 0 }, { lab.q:get(ids[1]).state, lab.q:get(ids[1]).attempt, lab.q:get(ids[1]).error })
    assert(lab.q:enqueue("a", { n = 2 }))
    assert.equal("conflict", (Lab.code(lab.q:retry(ids[2]))))
    assert.equal(175, lab.q:retry_dead({ name = "b", error = "odd" }))
    assert.equal(175, lab.q:retry_dead({ name = "b" }))
    assert.equal(398, lab.q:retry_dead())
    assert.same({ ids[2] }, listed("dead"))
  end)

  it("caps dead jobs by number and by age", function()
    assert(lab.q:configure({ max_dead = 3 }))
    local ids = fill(10)
    lab:drain(jobq.fatal)
    assert.same({ ids[10], ids[9], ids[8] }, listed("dead"))
    assert.equal(3, #lab:keys("*:dead:*"))
    assert(lab.q:configure({ max_dead = false, dead_ttl = 0.05 }))
    lab:await_stat("dead", 0)
    assert.same({}, listed("dead"))
    Lab.eventually(function() -- A read writes nothing, so it is a worker's upkeep that frees them.
      lab:drain()
      return #lab:keys("*:dead*") == 0
    end)
  end)

  it("settles at a fixed set of keys after 20,000 jobs of which 1% fail", function()
    assert(lab.q:configure({ max_dead = 50 }))
    fill(20000, { dedup = 0.5, backoff = 0 })
    lab:drain(function(args)
      return args.n % 100 ~= 0, "one in a hundred"
    end)
    local lasting = {}
    for _, key in ipairs(lab:keys("*")) do
      local name = key:gsub("^jobq:{q}:", ""):gsub("^dead:.*", "dead:ID"):gsub("^history:.*", "history")
      lasting[name] = lab:redis("TTL", key) == -1 and (lasting[name] or 0) + 1 or nil
    end
    lasting.wake = nil -- one word, or none
    assert.same(
      { ["jobq:queues"] = 1, meta = 1, names = 1, timings = 1, history = 4, dead = 1, ["dead:ID"] = 50 },
      lasting
    )
  end)

  it("purges in bounded steps, and can be run again after an interruption", function()
    fill(3000)
    fill(10, { priority = 1 }, "urgent")
    fill(20, { delay = 100 }, "later")
    assert.has_error(function()
      require("jobq.inspect.actions").purge(lab.q, "waiting", nil, error)
    end)
    local left = lab.q:stats().waiting
    assert.is_true(left > 2000 and left < 3010)
    assert.same({ left, 20, 0 }, { lab.q:purge("waiting"), lab.q:purge("delayed"), (lab.q:purge("dead")) })
    assert.same({ {}, 3030 }, { lab:keys("*:job*:*"), lab.q:stats().totals.cancelled })
  end)

  it("tells its depth and its oldest job's age, and creates nothing by being looked at", function()
    local empty =
      { waiting = 0, delayed = 0, blocked = 0, running = 0, dead = 0, paused = false, oldest_age = 0, workers = 0 }
    empty.totals = { queued = 0, duplicates = 0, done = 0, retried = 0, died = 0, expired = 0, cancelled = 0 }
    empty.totals.superseded, empty.totals.lost, empty.totals.discarded, empty.groups = 0, 0, 0, 0
    assert.same({ empty, {}, {} }, { lab.q:stats(), listed("waiting"), lab:keys("*") })
    for _, priority in ipairs({ -1, 0 }) do
      local id = lab.q:enqueue("job", { p = priority }, { priority = priority })
      local before = lab:now()
      local age, since = lab.q:stats().oldest_age, lab.q:get(id).enqueued_at
      assert.is_true(age >= before - since - 1e-5 and age <= lab:now() - since + 1e-5)
      assert(lab.q:cancel(id))
    end
    assert.equal("invalid", (Lab.code(lab.q:list("waiting", { cursor = "nonsense" }))))
  end)

  it("lists running and done jobs", function()
    local ids = fill(3, { keep = 60 })
    local running
    lab:drain(function()
      running = running or listed("running")
    end)
    assert.same({ { ids[1] }, { ids[3], ids[2], ids[1] } }, { running, listed("done", 2) })
  end)
end)

describe("q:wait", function()
  local lab = Lab.each(before_each, after_each)

  it("shows progress, and is woken by the job's end", function()
    assert(lab.q:enqueue("job", {}, { id = "k", keep = 60 }))
    lab:worker([[job:progress({ page = 1 }) note("start", job.id) await("go") return { pages = 2 }]])
    lab:await_notes("start")
    assert.same({ page = 1 }, lab.q:get("k").progress)
    assert.equal("timeout", (Lab.code(lab.q:wait("k", 0.05))))
    lab:lua([[note("pages", jobq.new({ url = URL }):queue("q"):wait("k", 60).result.pages)]])
    Lab.eventually(function()
      return lab:redis("CLIENT", "LIST"):find("flags=b [^\n]*cmd=xread")
    end)
    lab:release("go")
    assert.same({ "2" }, lab:await_notes("pages"))
    assert.equal(1, lab:redis("XLEN", "jobq:{q}:endings"))
    assert.same({ pages = 2 }, lab.q:wait("k", 0).result)
  end)

  it("gives any other end as its code", function()
    lab:worker([[return jobq.fatal("broken")]])
    assert(lab.q:enqueue_many({
      { "job", {}, { id = "dead", keep = 60, delay = 0.1 } },
      { "job", {}, { id = "expired", keep = 60, delay = 99, expires = 0.2 } },
      { "job", {}, { id = "cancelled", keep = 60, delay = 99 } },
      { "job", {}, { id = "invalid", delay = 99 } },
    }))
    assert(lab.q:cancel("cancelled"))
    for _, code in ipairs({ "dead", "expired", "cancelled", "invalid", "not_found" }) do
      assert.equal(code, (Lab.code(lab.q:wait(code, 30))))
    end
  end)

  for _, first_run in ipairs({ "succeeds", "fails" }) do
    it("ends although follow-ups keep coming, when the first run " .. first_run, function()
      assert(lab.q:enqueue("job", {}, { id = "k", keep = 60, dedup = 0, backoff = 0 }))
      assert(lab.q:pause())
      lab:lua([[note("state", jobq.new({ url = URL }):queue("q"):wait("k", 60).state)]])
      Lab.eventually(function()
        return lab:redis("HEXISTS", "jobq:{q}:jobDetails:k", "jobq:watched") == 1
      end)
      assert(lab.q:resume())
      lab:drain(function(_, job)
        assert(lab.q:enqueue("job", {}, { id = "k", keep = 60, dedup = 0 }))
        return first_run == "succeeds" or job.attempt == 2, "failed"
      end, { max_jobs = first_run == "succeeds" and 1 or 2 })
      assert.equal(1, lab:redis("XLEN", "jobq:{q}:endings"))
      assert.same({ { "done" }, "waiting" }, { lab:await_notes("state"), lab.q:get("k").state })
    end)
  end

  it("stamps a job with Redis's time, also in a second's first tenth", function()
    Lab.eventually(function()
      local before, id = lab:now(), assert(lab.q:enqueue("job", {}, { dedup = false }))
      local after, stamp = lab:now(), lab.q:get(id).enqueued_at
      assert.is_true(before - 1e-6 <= stamp and stamp <= after + 1e-6)
      return stamp % 1 < 0.1
    end)
  end)
end)
