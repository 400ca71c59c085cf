-- Ordered groups and group limits, as handlers see them.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local groups = require("spec.support.groups")
local jobq = require("jobq")
local process = require("jobq.process")

describe("an ordered group", function()
  local lab = Lab.each(before_each, after_each)

  before_each(function()
    assert(lab.q:configure({ ordered = true }))
  end)

  local function fill(words, options)
    return groups.fill(lab.q, words, options)
  end

  local function drain(handler, options)
    return table.concat(lab:drain(handler, options), " ")
  end

  local function first_time(id, result, message)
    local seen = false
    return function(_, job)
      if job.id == id and not seen then
        seen = true
        return result, message
      end
    end
  end

  it("waits for a job that is retried or put off, while other groups go on", function()
    fill("a1 a2 a3 b1 b2", { backoff = 1 })
    assert.equal("a1 b1 b2 a1 a2 a3", drain(first_time("a1", nil, "no"), { max_jobs = 6 }))
    fill("a1 a2")
    assert.equal("a1 a1 a2", drain(first_time("a1", jobq.later(0.2)), { max_jobs = 3 }))
    assert.same({}, groups.keys(lab))
  end)

  it("goes on when its blocked head is lost, and that id is enqueued again without a group", function()
    fill("a1 a2", { dedup = 0 })
    drain(function(_, job)
      job:receive("wait", "go")
    end)
    lab:redis("DEL", "jobq:{q}:jobDetails:a1")
    assert(lab.q:enqueue("job", {}, { id = "a1", dedup = 0 }))
    local ran = drain(function(_, job)
      job:step("any", function() end)
    end)
    assert.same({ "a1 a2", {} }, { ran, groups.keys(lab) })
  end)

  it("goes on when its head is dead, cancelled, expired, purged or lost", function()
    local ways = {
      cancelled = function()
        assert(lab.q:cancel("a1"))
      end,
      purged = function()
        assert(lab.q:purge("delayed"))
      end,
      lost = function()
        assert(lab.q:promote("a1"))
        lab:redis("DEL", "jobq:{q}:jobDetails:a1")
      end,
    }
    for name, way in pairs(ways) do
      fill("a1 a2", { backoff = 600 })
      assert.equal("a1", drain(first_time("a1", nil, "no")), name)
      way()
      assert.same({ "a2", {} }, { drain(), groups.keys(lab) }, name)
    end
    fill("a1", { backoff = 600, deadline = 1 })
    fill("a2 a3")
    assert.matches("a2$", drain(first_time("a1", nil, "no"), { max_jobs = 2 }))
    fill("a4")
    assert.equal("a3 a4", drain(first_time("a3", jobq.fatal("no"))))
    fill("a5")
    assert(lab.q:retry("a3"))
    assert.equal("a5 a3", drain())
  end)

  it("ignores priority, puts a delayed job at the back when it is due, and a follow-up in its enqueue order", function()
    fill("a1", { delay = 0.01 })
    fill("a2")
    fill("a3", { priority = 9 })
    jobq.sleep(0.02)
    assert.equal(
      "a2 a3 a1 a2 a4",
      drain(function(args, job)
        if job.id == "a2" and not args.again then
          assert(lab.q:enqueue("job", { again = true }, { id = "a2", group = "a" }))
          fill("a4")
        end
      end)
    )
  end)

  it("keeps its order through a crash with jobs of several groups in hand", function()
    fill("a1 a2 b1 b2 c1 c2")
    local crashing = lab:worker([[note("began", "") jobq.sleep(60)]], { concurrency = 3, lease = 1 })
    lab:await_notes("began", 3)
    process.kill(crashing.pid, "KILL")
    lab:worker([[note("job", job.id, job.attempt)]], { concurrency = 3, lease = 1 })
    local position = {}
    for i, note in ipairs(lab:await_notes("job", 6)) do
      position[note] = i
    end
    for _, group in ipairs({ "a", "b", "c" }) do
      assert.is_true(position[group .. "1 1"] < position[group .. "2 1"])
    end
  end)

  it("keeps its head in front of jobs that got their places by priority, before it was one", function()
    for name, result in pairs({ retried = jobq.retry("no", 0.01), throttled = jobq.throttle(0) }) do
      assert(lab.q:configure({ ordered = false }))
      fill("a1")
      fill("a2", { priority = 9 })
      fill("a3", { priority = 5 })
      assert(lab.q:configure({ ordered = true }))
      assert.equal("a2 a2 a3 a1", drain(first_time("a2", result), { max_jobs = 4 }), name)
    end
  end)

  it("strands nothing when it stops being one", function()
    fill("a1 a2 a3", { backoff = 600 })
    assert.equal("a1", drain(first_time("a1", nil, "no")))
    assert(lab.q:configure({ ordered = false }))
    assert.equal("a2 a3", drain())
    assert(lab.q:promote("a1"))
    assert.same({ "a1", {} }, { drain(), groups.keys(lab) })
  end)

  for _, concurrency in ipairs({ 1, 4 }) do
    it("gives a batch handler consecutive jobs, and those after a failure go back, at " .. concurrency, function()
      local expected, done, largest, failed = {}, {}, 0, false
      for i = 1, 60 do
        expected[i] = i
        assert(lab.q:enqueue(i % 25 == 0 and "single" or "job", { n = i }, { group = "a", backoff = 0.05 }))
      end
      local worker, running = lab.client:worker({ queues = { "q" }, concurrency = concurrency }), 0
      local function run(jobs)
        running, largest = running + 1, math.max(largest, #jobs)
        jobq.sleep(0.002)
        for _, job in ipairs(jobs) do
          if job.args.n == 15 and not failed then
            failed = job:resolve(nil, "no")
            break
          end
          done[#done + 1] = running == 1 and job.attempt == (job.args.n == 15 and 2 or 1) and job.args.n
        end
        running = running - 1
        return #done == 60 and worker:stop()
      end
      worker:handle_batch("job", run, { size = 10 })
      worker:handle("single", function(_, job)
        run({ job })
      end)
      worker:run()
      assert.same({ expected, 10, 60 }, { done, largest, lab.q:stats().totals.done })
    end)
  end
end)

describe("a group's limits", function()
  local lab = Lab.each(before_each, after_each)

  it("let a thousand jobs with one attempt wait behind a concurrency of 1", function()
    assert(lab.q:configure({ group_concurrency = 1 }))
    assert(lab.q:group("b"):configure({ concurrency = 5 }))
    assert(lab.q:enqueue_many(Lab.numbered(1000, { group = "a", attempts = 1 })))
    assert(lab.q:enqueue_many(Lab.numbered(100, { group = "b", attempts = 1 })))
    local running, most = { a = 0, b = 0 }, { a = 0, b = 0 }
    local worker = lab.client:worker({ queues = { "q" }, concurrency = 50 })
    worker:handle("job", function(_, job)
      running[job.group] = running[job.group] + 1
      most[job.group] = math.max(most[job.group], running[job.group])
      jobq.sleep(job.group == "b" and 0.02 or 0)
      running[job.group] = running[job.group] - 1
    end)
    assert.same({ 1100, { a = 1, b = 5 } }, { worker:run({ burst = true }), most })
  end)

  it("hold a rate at the handlers' starts, over several workers", function()
    assert(lab.q:configure({ group_rate = { 10, 0.3 } }))
    assert(lab.q:enqueue_many(Lab.numbered(40, { group = "a" })))
    assert(lab.q:enqueue_many(Lab.numbered(40, { group = "b" })))
    local body = [[note(job.group, ("%.6f"):format(core.now()))]]
    lab:worker(body)
    lab:worker(body, { concurrency = 8 })
    for _, group in ipairs({ "a", "b" }) do
      local starts = {}
      for i, note in ipairs(lab:await_notes(group, 40)) do
        starts[i] = tonumber(note)
      end
      table.sort(starts)
      for i = 11, #starts do -- A process can be held up between the start and its note.
        assert.is_true(starts[i] - starts[i - 10] > 0.15, starts[i] - starts[i - 10])
      end
      assert.is_true(starts[40] - starts[1] > 0.75)
    end
  end)

  it("release a slot once, though a worker that lost its lease reports too", function()
    assert(lab.q:configure({ group_concurrency = 1 }))
    groups.fill(lab.q, "a1")
    local first = lab:worker([[note("first", job.id) await("report") worker:stop()]], { lease = 1 })
    lab:await_notes("first")
    process.kill(first.pid, "STOP")
    lab:await_stat("workers", 0)
    local body = [[note("second", job.id) while job.id == "a4" do jobq.sleep(1) end]]
    local second = lab:worker(body, { lease = 1, concurrency = 4 })
    lab:await_stat("done", 1)
    groups.fill(lab.q, "a4 a5")
    assert.same({ "a1", "a4" }, lab:await_notes("second", 2), second:output())
    lab:release("report")
    process.kill(first.pid, "CONT")
    first:wait()
    core.sleep(0.3)
    assert.same({ 1, 1, 2 }, { lab.q:group("a"):stats().running, lab.q:stats().waiting, #lab:notes("second") })
  end)
end)
