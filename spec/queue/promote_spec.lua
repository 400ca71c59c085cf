-- Ending a delay early, and the errors of jobs in backoff.
local Lab = require("spec.support.lab")
local backoff = require("jobq.inspect.backoff")

describe("promoting", function()
  local lab = Lab.each(before_each, after_each)

  local function fail_once(count)
    assert(lab.q:enqueue_many(Lab.numbered(count, { backoff = 600 })))
    lab:drain(function(args)
      return nil, args.n % 3 == 0 and "no answer" or "refused order " .. args.n
    end)
  end

  it("makes a job in backoff due, with the attempts that it has used", function()
    fail_once(1)
    local id = lab.q:id("job", { n = 1 })
    assert.is_true(lab.q:promote(id))
    assert.same({ "waiting", 1 }, { lab.q:get(id).state, lab.q:get(id).attempt })
    assert.same({ "conflict", ("the job '%s' is waiting, not delayed"):format(id) }, { Lab.code(lab.q:promote(id)) })
    local attempt
    lab:drain(function(_, job)
      attempt = job.attempt
      assert.equal("conflict", (Lab.code(lab.q:promote(id))))
    end)
    assert.equal(2, attempt)
    assert.equal("not_found", (Lab.code(lab.q:promote(id))))
    assert.equal(1, lab.q:stats().totals.done)
  end)

  it("wakes an idle worker", function()
    assert(lab.q:enqueue("job", {}, { id = "a", delay = 3600 }))
    lab:worker("")
    lab:await_stat("workers", 1)
    assert(lab.q:promote("a"))
    lab:await_stat("done", 1)
  end)

  it("takes a delayed follow-up, which still waits for the run", function()
    assert(lab.q:enqueue_many({ { "job", {}, { id = "a", dedup = 0 } }, { "job", {}, { id = "b", dedup = 0 } } }))
    local promoted = {}
    local ran = lab:drain(function(args, job)
      if not args.again then
        assert(lab.q:enqueue("job", { again = true }, { id = job.id, delay = 600 }))
        promoted[job.id] = job.id == "a" and lab.q:promote("a") or lab.q:promote_all()
      end
    end)
    assert.same({ { a = true, b = 1 }, 4 }, { promoted, #ran })
  end)

  for _, partitions in ipairs({ 1, 3 }) do
    it("in bulk matches by name and error, on " .. partitions, function()
      assert(lab.q:configure({ partitions = partitions }))
      fail_once(900)
      assert(lab.q:enqueue("other", {}, { delay = 60 }))
      local groups = assert(backoff.groups(lab.q))
      assert.same(
        { 2, 600, "refused order <*>", 300 },
        { #groups, groups[1].count, groups[1].pattern, groups[2].count }
      )
      assert.is_true(backoff.groups(lab.q, 1).partial)
      assert.equal(0, lab.q:promote_all({ name = "other", error = "no answer" }))
      assert.equal(300, lab:connect():queue("q"):promote_all({ error = "no answer" }))
      assert.equal(600, backoff.promote(lab.q, groups[1].cause))
      assert.equal(1, lab.q:promote_all())
      assert.equal(901, #lab:drain())
    end)
  end

  it("in bulk keeps the order, and passes over any number of jobs with one time", function()
    local ids = assert(lab.q:enqueue_many(Lab.numbered(600, { delay = 600 })))
    assert.equal(600, lab.q:promote_all())
    assert.same(ids, lab:drain())

    local jobs = {}
    for i = 1, 900 do
      jobs[i] = { i % 3 == 0 and "wanted" or "other", { n = i }, { delay = 600 } }
    end
    for _, id in ipairs(assert(lab.q:enqueue_many(jobs))) do
      lab:redis("ZADD", "jobq:{q}:delayed", "4000000000000000", id)
    end
    assert.equal(300, lab.q:promote_all({ name = "wanted" }))
  end)

  it("in bulk takes a job once, although it fails again meanwhile", function()
    fail_once(2000)
    lab:worker([[return nil, "still down"]])
    lab:await_stat("workers", 1)
    assert.equal(2000, lab.q:promote_all())
    lab:await_stat("retried", 4000)
    assert.same({ 2000, 0 }, { lab.q:stats().delayed, lab.q:stats().dead })
  end)
end)
