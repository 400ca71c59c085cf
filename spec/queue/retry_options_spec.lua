-- Backoff lists, backoff_max, jobq.retry, deadline, and the options of foreign jobs.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")
local settings = require("jobq.inspect.settings")

describe("the pause before a retry", function()
  local lab = Lab.each(before_each, after_each)

  --- Fails a job once for each range, and checks that its pause lies in it.
  local function expect_pauses(options, ranges, handler)
    options.dedup, options.attempts = false, #ranges + 1
    local id = assert(lab.q:enqueue("job", {}, options))
    for i, range in ipairs(ranges) do
      local before = lab:now()
      lab:drain(handler or error)
      local run_at = lab.q:get(id).run_at
      assert.is_true(run_at >= before + range[1] and run_at <= lab:now() + range[2], i .. ": " .. run_at - before)
      assert(lab.q:promote(id))
    end
    lab:drain(handler or error)
    assert.equal("dead", lab.q:get(id).state)
    return lab.q:get(id)
  end

  it("comes from a list, whose last entry repeats", function()
    expect_pauses({ backoff = { 100, 21600, 600 } }, { { 100, 125 }, { 21600, 27000 }, { 600, 750 }, { 600, 750 } })
    assert.equal("retry_options", lab:redis("HGET", "jobq:{q}:meta", "features"))
  end)

  it("doubles up to backoff_max, an hour, or a longer backoff", function()
    expect_pauses({ backoff = 2000 }, { { 2000, 2500 }, { 3600, 3600 } })
    expect_pauses({ backoff = 7200 }, { { 7200, 7200 }, { 7200, 7200 } })
    assert.is_false(lab:redis("HGET", "jobq:{q}:meta", "features"))
    expect_pauses({ backoff = 2000, backoff_max = 6000 }, { { 2000, 2500 }, { 4000, 5000 }, { 6000, 6000 } })
  end)

  it("is the one that jobq.retry names, which uses an attempt", function()
    local dead = expect_pauses({}, { { 90000, 90000 }, { 90000, 90000 } }, function()
      return jobq.retry("12/3: busy", 90000)
    end)
    assert.same({ "12/3: busy", 3 }, { dead.error, dead.attempt })
    assert.error_matches(function()
      jobq.retry(30)
    end, "the pause, after the message, must be a number")
  end)

  it("is the one that a batch handler names", function()
    local ids = assert(lab.q:enqueue_many(Lab.numbered(3)))
    local worker = lab.client:worker({ queues = { "q" } }):handle_batch("job", function()
      return jobq.retry("busy", 5000)
    end)
    assert(worker:run({ burst = true }))
    assert.is_true(lab.q:get(ids[2]).run_at > lab:now() + 4900)
  end)

  it("takes a job's number over a queue's list, and the reverse", function()
    local q = lab.client:queue("q", { backoff = { 5, 6 }, dedup = false })
    assert.same({ 5, 6 }, q:get((q:enqueue("job"))).opts.backoff)
    assert.equal(7, q:get((q:enqueue("job", {}, { backoff = 7 }))).opts.backoff)
    q = lab.client:queue("q", { backoff = 7, dedup = false })
    assert.same({ 0 }, q:get((q:enqueue("job", {}, { backoff = { 0 } }))).opts.backoff)
  end)

  it("is refused with a list that is not one of seconds", function()
    local long = {}
    for i = 1, 101 do
      long[i] = i
    end
    for _, list in ipairs({ {}, { "5" }, { 1, -1 }, { 1, nil, 3 }, { 1, max = 5 }, { 0 / 0 }, { {} }, long }) do
      assert.error_matches(function()
        lab.q:enqueue("job", {}, { backoff = list })
      end, "option 'backoff' must be .* a list of 1 to 100")
    end
  end)
end)

describe("a deadline", function()
  local lab = Lab.each(before_each, after_each)

  local function pass(id)
    local record = lab.q:get(id)
    core.sleep(math.max(record.enqueued_at + record.opts.deadline - lab:now(), 0) + 0.01)
  end

  local RESULTS = { ["a failure"] = jobq.retry("no", 0), ["jobq.later"] = jobq.later(0), ["a wait"] = jobq.later(600) }
  for name, result in pairs(RESULTS) do
    it("ends a job that would run again after " .. name, function()
      assert(lab.q:configure({ partitions = 2 }))
      assert(lab.q:enqueue("job", {}, { id = "a", deadline = 1.5, keep = 60 }))
      local ran = lab:drain(function()
        pass("a")
        return result
      end)
      lab:drain()
      assert.same({ 1, "expired", 1 }, { #ran, lab.q:get("a").state, lab.q:stats().totals.expired })
      assert.same({}, lab:keys("*:expiring"))
    end)
  end

  it("ends a job that never started, and lets a run that has begun succeed", function()
    assert(lab.q:enqueue("job", {}, { id = "never", deadline = 0.01, keep = 60 }))
    pass("never")
    assert(lab.q:enqueue("job", {}, { id = "slow", deadline = 1.5, keep = 60 }))
    lab:drain(function()
      pass("slow")
    end)
    assert.same({ "expired", "done" }, { lab.q:get("never").state, lab.q:get("slow").state })
  end)

  it("is cleared by q:retry, and by a replacement that has none", function()
    assert(lab.q:enqueue("job", {}, { id = "a", deadline = 1.5, attempts = 1 }))
    lab:drain(error)
    assert(lab.q:enqueue("job", {}, { id = "b", deadline = 1 }))
    assert(lab.q:enqueue("job", {}, { id = "b", replace = true }))
    core.sleep(1.5)
    assert(lab.q:retry("a"))
    assert.is_nil(lab.q:get("a").opts.deadline)
    assert.same({ "b", "a" }, lab:drain())
  end)
end)

describe("foreign_options", function()
  local lab = Lab.each(before_each, after_each)

  local function push(id)
    lab:redis("HSET", "jobq:{q}:jobDetails:" .. id, "user", "42")
    lab:redis("RPUSH", "jobq:{q}:queue", id)
  end

  it("give other programs' jobs their attempts, and a result that those can read", function()
    local options = { keep = 600, attempts = 5, backoff = { 0 }, timeout = math.huge }
    assert(lab.q:configure({ foreign = "details", foreign_options = options }))
    assert.same(options, settings.read(lab.q).foreign_options)
    push("good")
    push("bad")
    assert.equal(5, lab.q:get("good").opts.attempts)
    assert.equal("timeout", (Lab.code(lab.q:wait("good", 0))))
    local ran = lab:drain(function(args, job)
      return job.id == "good" and { user = args.user, of = job.attempts } or error("no", 0)
    end)
    local state, result = (table.unpack or unpack)(
      lab:redis("HMGET", "jobq:{q}:finished:good", "jobq:state", "jobq:result")
    )
    assert.same({ 6, "done", { user = "42", of = 5 } }, { #ran, state, core.unpack(result) })
    assert.equal("no", lab:redis("HGET", "jobq:{q}:dead:bad", "jobq:error"))

    assert(lab.q:configure({ foreign_options = false }))
    push("later")
    lab:drain()
    assert.equal("not_found", (Lab.code(lab.q:get("later"))))
  end)

  it("refuse what cannot apply, by name", function()
    for message, options in pairs({
      ["takes only attempts, .*; not delay"] = { delay = 5 },
      ["keep must be"] = { keep = "1" },
    }) do
      assert.error_matches(function()
        lab.q:configure({ foreign_options = options })
      end, message)
    end
    assert.same({}, lab:keys("*"))
  end)
end)
