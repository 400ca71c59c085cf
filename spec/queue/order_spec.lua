local Lab = require("spec.support.lab")
local core = require("jobq.core")
local release = require("spec.support.release")

describe("the order of jobs with one `at`", function()
  local lab = Lab.each(before_each, after_each)

  local function await_time(time)
    Lab.eventually(function()
      return lab:now() > time + 0.02
    end)
  end

  it("is that of their enqueues, also for one that comes after the time", function()
    local at = lab:now() + 0.5
    for _, id in ipairs({ "c", "a", "d", "b" }) do
      assert(lab.q:enqueue("job", {}, { id = id, at = at }))
    end
    await_time(at)
    assert(lab.q:enqueue_many({ { "job", {}, { id = "1", at = at } }, { "job", {}, { id = "0", at = at } } }))
    assert.same({ "c", "a", "d", "b", "1", "0" }, lab:drain())
  end)

  it("yields to a priority, wherever that stands among the jobs that come due together", function()
    local at = lab:now() + 0.3
    for _, id in ipairs({ "a", "b", "urgent", "c" }) do
      assert(lab.q:enqueue("job", {}, { id = id, at = at, priority = id == "urgent" and 1 or nil }))
    end
    await_time(at)
    assert.same({ "urgent", "a", "b", "c" }, lab:drain())
  end)

  for _, ordered in ipairs({ false, true }) do
    it(("is that of their enqueues in a group that is %s"):format(ordered and "ordered" or "not ordered"), function()
      assert(lab.q:configure({ ordered = ordered }))
      local at = lab:now() + 0.3
      for _, id in ipairs({ "c", "a", "d", "b" }) do
        assert(lab.q:enqueue("job", {}, { id = id, at = at, group = "g" }))
      end
      await_time(at)
      assert.same({ "c", "a", "d", "b" }, lab:drain())
    end)
  end

  it("holds for thousands, among jobs for nearby times and after a cancel, and delays none by much", function()
    local at, others = math.floor(lab:now()) + 3600, {}
    for i = 1, 500 do
      others[i] = { "other", { n = i }, { at = at + i / 1000 } }
    end
    assert(lab.q:enqueue_many(others))
    local ids = assert(lab.q:enqueue_many(Lab.numbered(5000, { at = at })))
    assert(lab.q:cancel(table.remove(ids, 1000)))
    ids[#ids + 1] = assert(lab.q:enqueue("job", {}, { at = at }))
    local last = -1
    for _, id in ipairs(ids) do
      local rank = lab:redis("ZRANK", "jobq:{q}:delayed", id)
      assert.is_true(rank > last)
      last = rank
    end
    assert.near(at, lab.q:get(ids[#ids]).run_at, 0.006)
  end)
end)

describe("oldest_age", function()
  local lab = Lab.each(before_each, after_each)

  local function spread()
    local jobs = {}
    for i = 1, 300 do
      jobs[i] = { "job", { n = i }, { priority = i } }
    end
    return assert(lab.q:enqueue_many(jobs))
  end

  local function assert_oldest(id)
    local since, before = lab.q:get(id).run_at, lab:now()
    local age = lab.q:stats().oldest_age
    assert.is_true(age >= before - since - 1e-5 and age <= lab:now() - since + 1e-5, age)
  end

  it("finds the oldest job among many priorities, as jobs come and go", function()
    local first = assert(lab.q:enqueue("job", {}, { id = "first", priority = 150 }))
    core.sleep(0.2)
    local second = assert(lab.q:enqueue("job", {}, { id = "second", priority = 200 }))
    core.sleep(0.2)
    local ids = spread()
    assert_oldest(first)
    assert(lab.q:cancel(first))
    assert_oldest(second)
    lab:drain(nil, { max_jobs = 101 })
    assert_oldest(ids[1])
    lab:drain()
    assert.same({}, lab:keys("*heads"))
    assert.equal(0, lab.q:stats().oldest_age)
  end)

  it("finds the oldest job in a small group that is paused", function()
    assert(lab.q:enqueue("job", {}, { id = "first", group = "small" }) and lab.q:group("small"):pause())
    core.sleep(0.2)
    assert(lab.q:enqueue_many(Lab.numbered(300, { group = "large" })))
    assert_oldest("first")
    lab:drain(nil, { max_jobs = 10 })
    assert_oldest("first")
  end)

  it("is right in a queue whose `heads` a worker of format 1 has left out of date", function()
    local source = [[
      local q = jobq.new({ url = URL, timeout = 20 }):queue("q")
      for n = 1, 3 do
        assert(q:enqueue("job", { early = n }, { priority = 400 }))
      end
      core.sleep(0.2)
      assert(q:enqueue("job", {}, { id = "oldest", priority = 150 }))
      core.sleep(0.2)
      for n = 1, 300 do
        assert(q:enqueue("job", { n = n }, { priority = n }))
      end
    ]]
    local producer = lab:lua(source, release.interpreter(lab, release.FORMAT_2))
    assert.same({ "exit", 0 }, { producer:wait() }, producer:output())
    lab:worker("", { interpreter = release.interpreter(lab, release.FORMAT_1), run = "{ max_jobs = 20 }" }):wait()
    assert.same({ "20" }, lab:notes("ran"))
    assert_oldest("oldest")
    lab:drain()
    assert.equal(0, lab.q:stats().oldest_age)
    lab:redis("HDEL", "jobq:{q}:meta", "due")
    lab:drain()
    assert.same({}, lab:keys("*heads"))
  end)
end)

describe('a schedule with unique_until = "finished"', function()
  local lab = Lab.each(before_each, after_each)

  it("skips its ticks while its job is live, also when it is registered again", function()
    local schedule = { every = 0.05, name = "job", opts = { unique_until = "finished" } }
    assert(lab.q:schedule("tick", schedule))
    for _ = 1, 3 do
      lab:worker([[note("began", job.id) await("go")]], { client = { timeout = 20 } })
    end
    lab:await_notes("began")
    assert(lab.q:schedule("tick", schedule))
    local skipped = lab.q:stats().totals.duplicates
    Lab.eventually(function()
      return lab.q:stats().totals.duplicates >= skipped + 5
    end)
    assert.equal(1, lab.q:stats().totals.queued)
    lab:release("go")
    lab:await_notes("began", 3)
  end)
end)
