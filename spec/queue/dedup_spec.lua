local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")

describe("deduplication", function()
  local lab = Lab.each(before_each, after_each)

  local function send(options, args)
    options.id = options.id or "k"
    return (select(2, assert(lab.q:enqueue("job", args, options))))
  end

  it("refuses an id for `dedup` seconds from its acceptance, however soon the job ends", function()
    local before = lab:now()
    assert.equal("queued", send({ dedup = 2 }))
    local accepted = lab:now()
    assert.same({ "k" }, lab:drain())
    Lab.eventually(function()
      local asked, status = lab:now(), send({ dedup = 2 })
      assert.is_true(
        status == "queued" and lab:now() >= before + 1.99 or status == "duplicate" and asked < accepted + 2.01
      )
      return status == "queued"
    end)
  end)

  it("lasts for ever with math.huge, until q:forget", function()
    assert.equal("queued", send({ dedup = math.huge }))
    lab:drain()
    assert.equal(-1, lab:redis("TTL", "jobq:{q}:job:k"))
    assert.equal("duplicate", send({ dedup = 0 }))
    assert.is_true(lab.q:forget("k"))
    assert.equal("queued", send({ dedup = 0 }))
    assert.same({}, lab:keys("*:job:*"))
  end)

  it("is off with dedup = false", function()
    local ids, statuses = lab.client:queue("q", { dedup = false }):enqueue_many({ { "job" }, { "job" } })
    assert.same({ "queued", "queued" }, statuses)
    assert.same(ids, lab:drain())
    assert.same({}, lab:keys("*:job:*"))
  end)

  it("calls an id that is live under another name a conflict, and stores the rest of a slice", function()
    local jobs = { { "a", {}, { id = "k" } }, { "b", {}, { id = "k" } }, { "c" } }
    local ok, message, code, ids, statuses = lab.q:enqueue_many(jobs)
    assert.same({ nil, "conflict", "k", { "queued", false, "queued" } }, { ok, code, ids[2], statuses })
    assert.matches("^job 2: the id 'k'", message)
    assert.equal("conflict", (Lab.code(lab.q:enqueue("b", {}, { id = "k" }))))
  end)

  it("sends no slice after a refusal", function()
    assert(lab.q:enqueue("other", {}, { id = 1 }))
    local jobs = {}
    for i = 1, 1200 do
      jobs[i] = { "job", {}, { id = i } }
    end
    local ids, statuses = select(4, lab.q:enqueue_many(jobs))
    local sent = lab.q:stats().waiting -- job 1 counts as the other one
    assert.is_true(sent > 1 and sent <= 500)
    for i = 1, #jobs do
      assert.same({ tostring(i), i > 1 and i <= sent and "queued" }, { ids[i], statuses[i] })
    end
  end)

  it("holds for five leases with unique_until = 'finished'", function()
    local options = { dedup = 0, unique_until = "finished" }
    assert.equal("queued", send(options))
    lab:worker([[note("start", job.id) await("go")]], { lease = 0.6 })
    lab:worker([[note("start", job.id) await("go")]], { lease = 0.6 })
    lab:await_notes("start")
    for _ = 1, 60 do
      assert.equal("duplicate", send(options))
      core.sleep(0.05)
    end
    lab:release("go")
    lab:await_stat("done", 1)
    assert.same({ "k" }, lab:notes("start"))
    assert.equal("queued", send(options))
  end)

  for _, fate in ipairs({ "succeeds", "is killed" }) do
    it("runs v1 and then v5, never together, when v1 " .. fate, function()
      send({ replace = true }, { v = 1 })
      local body = [[note("event", "start", args.v) if args.v == 1 then await("go") end note("event", "end", args.v)]]
      local first = lab:worker(body, { lease = 1 })
      lab:await_notes("event")
      lab:worker(body, { lease = 1 })
      lab:await_stat("workers", 2)
      for v = 2, 5 do
        assert.equal(v == 2 and "queued" or "replaced", send({ replace = true }, { v = v }))
      end
      assert.same({ "waiting", 5 }, { lab.q:get("k").state, lab.q:get("k").args.v })
      assert.same({ "start 1" }, lab:notes("event"))
      if fate == "succeeds" then
        lab:release("go")
        assert.same({ "start 1", "end 1", "start 5", "end 5" }, lab:await_notes("event", 4))
      else
        first:kill()
        assert.same({ "start 1", "start 5", "end 5" }, lab:await_notes("event", 3))
        lab:await_stat("superseded", 1)
      end
    end)
  end

  it("lets a poison job die under a steady stream of equal requests", function()
    local options, attempts = { dedup = 0, backoff = 0 }, {}
    send(options, { n = 1 })
    lab:drain(function(_, job)
      attempts[#attempts + 1] = job.attempt
      assert.equal("queued", send(options, { n = 1.0 }))
      error("poison")
    end)
    assert.same({ 1, 2, 3 }, attempts)
    local stats = lab.q:stats()
    assert.same({ 0, 1, 0 }, { stats.waiting, stats.dead, stats.totals.superseded })
  end)

  it("replaces arguments in place, and neither reads nor writes markers", function()
    send({ id = "a", dedup = math.huge }, { old = 1, ["jobq:old"] = 1 })
    send({ id = "b", replace = true })
    lab:redis("HSET", "jobq:{q}:jobDetails:a", "jobq:future", "kept")
    assert.equal("replaced", send({ id = "a", replace = true }, { new = 2 }))
    assert.same({ new = 2 }, lab.q:get("a").args)
    assert.equal("kept", lab:redis("HGET", "jobq:{q}:jobDetails:a", "jobq:future"))
    assert.same({ "a", "b" }, lab:drain())
    assert.same({ "jobq:{q}:job:a" }, lab:keys("*:job:*"))
    assert.equal("queued", send({ id = "a", replace = true }))
  end)

  it("pushes a debounced job's start back, but not past debounce_max", function()
    local id, status = lab.q:enqueue("job", { n = 1 }, { debounce = 100, debounce_max = 500 })
    local first = lab.q:get(id)
    assert.same({ "queued", "delayed" }, { status, first.state })
    assert.near(first.enqueued_at + 100, first.run_at, 0.001)
    local before = lab:now()
    assert.same({ id, "replaced" }, { lab.q:enqueue("job", { n = 1 }, { debounce = 200, debounce_max = 500 }) })
    assert.is_true(lab.q:get(id).run_at >= before + 200 and lab.q:get(id).run_at <= lab:now() + 200)
    assert(lab.q:enqueue("job", { n = 1 }, { debounce = 900, debounce_max = 500 }))
    assert.near(first.enqueued_at + 500, lab.q:get(id).run_at, 0.001)
    assert(lab.q:enqueue("job", { n = 1 }, { debounce = 0.02 }))
    assert.same({ id }, lab:drain(nil, { max_jobs = 1 }))
  end)

  it("takes a waiting job out of a long line to debounce it", function()
    local jobs = {}
    for i = 1, 300 do
      jobs[i] = { "job", {}, { id = i } }
    end
    assert(lab.q:enqueue_many(jobs))
    assert.equal("replaced", send({ id = 100, debounce = 100 }))
    assert.same({ 299, 1 }, { lab.q:stats().waiting, lab.q:stats().delayed })
    assert.equal(299, #lab:drain())
    assert.equal("delayed", lab.q:get(100).state)
  end)

  for name, finish in pairs({
    death = function()
      lab:drain(jobq.fatal)
    end,
    expiry = function()
      Lab.eventually(function()
        return lab:now() > lab.q:get("k").enqueued_at + 0.06
      end)
      assert.same({}, lab:drain())
    end,
    cancel = function()
      assert(lab.q:cancel("k"))
    end,
    ["cancel while running"] = function()
      lab:drain(function()
        assert(lab.q:cancel("k"))
      end)
    end,
    purge = function()
      assert.equal(1, lab.q:purge("waiting"))
    end,
  }) do
    local has_started = name == "death" or name == "cancel while running"
    it(("%s an endless marker after %s"):format(has_started and "keeps" or "removes", name), function()
      send({ dedup = math.huge, expires = name == "expiry" and 0.05 or nil })
      finish()
      if has_started then
        assert.equal("duplicate", send({ dedup = math.huge }))
        assert(lab.q:forget("k"))
      end
      assert.equal("queued", send({ dedup = math.huge }))
    end)
  end

  it("leaves a finite marker at death, and never removes a later job's", function()
    send({ dedup = 100 })
    lab:drain(jobq.fatal)
    assert.equal("duplicate", send({}))
    send({ id = "j", dedup = math.huge }, { v = 1 })
    lab:drain(function()
      assert(lab.q:forget("j"))
      assert.equal("queued", send({ id = "j", dedup = math.huge, delay = 100 }, { v = 2 }))
      return jobq.fatal("v1")
    end)
    assert.equal(-1, lab:redis("TTL", "jobq:{q}:job:j"))
  end)

  it("keeps the place of a job that is past debounce_max", function()
    send({ debounce = 0.01, debounce_max = 0.01 })
    Lab.eventually(function()
      return lab.q:get("k").state == "waiting"
    end)
    assert(lab.q:pause())
    lab:drain() -- which puts it in the list
    send({ id = "later" })
    assert.equal("replaced", send({ debounce = 100, debounce_max = 0.01 }))
    assert(lab.q:resume())
    assert.same({ "k", "later" }, lab:drain())
  end)

  it("keeps a failed job's attempts and backoff when it is debounced with equal arguments", function()
    local options = { debounce = 0.01, backoff = 100 }
    send(options, { n = 1 })
    lab:drain(error, { max_jobs = 1 })
    local failed = lab.q:get("k")
    send(options, { n = 1 })
    assert.same(failed, lab.q:get("k"))
    send(options, { n = 2 })
    assert.equal(0, lab.q:get("k").attempt)
    assert.same({ "k" }, lab:drain(nil, { max_jobs = 1 }))
  end)
end)
