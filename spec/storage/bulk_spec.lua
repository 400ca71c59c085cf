local Lab = require("spec.support.lab")

describe("a long list of jobs", function()
  local lab = Lab.each(before_each, after_each)

  local function drained()
    local jobs = {}
    lab:drain(function(args, job)
      jobs[#jobs + 1] = { job.name, args }
    end)
    return jobs
  end

  it("keeps each job's own name, fields and values, however alike its neighbours are", function()
    local kinds = {
      { "a", "x", "y" },
      { "a", "x", "z" }, -- the same header as the first
      { "a", "y", "x" },
      { "b", "x", "y" },
      { ("long"):rep(20), "x", "y" },
      { "a", "jobq:job", "" },
    }
    local jobs, expected = {}, {}
    for i = 1, 1500 do
      local kind = kinds[math.floor(i * i / 4000) % #kinds + 1] -- ever shorter runs
      local args = i % 97 < 3 and {} or { [kind[2]] = i, [kind[3]] = i % 50 == 0 and "$1\r\n" or -i }
      jobs[i] = { kind[1], args, { id = i, dedup = i % 300 < 40 and 0 or nil, attempts = i % 211 == 0 and 9 or nil } }
      expected[i] = { kind[1], args }
    end
    assert(lab.q:enqueue_many(jobs))
    assert.same(expected, drained())
  end)

  for _, dedup in ipairs({ 10, 0, math.huge }) do
    it("has the outcome of single calls when ids repeat, with dedup = " .. dedup, function()
      local jobs, single = {}, lab.client:queue("single")
      for i = 1, 700 do
        local options = { id = i * i % 401, dedup = dedup, replace = i % 9 == 0, priority = i % 31 == 0 and 1 or 0 }
        jobs[i] = { "job", { n = i }, options }
      end
      local ids, statuses = assert(lab.q:enqueue_many(jobs))
      for i, job in ipairs(jobs) do
        assert.same({ single:enqueue(job[1], job[2], job[3]) }, { ids[i], statuses[i] })
      end
      local expected, worker = {}, lab.client:worker({ queues = { "single" } })
      worker:handle("job", function(args)
        expected[#expected + 1] = { "job", args }
      end)
      assert(worker:run({ burst = true }))
      assert.same(expected, drained())
      assert.same(single:stats().totals, lab.q:stats().totals)
    end)
  end

  it("keeps its order around jobs that only a marker refuses", function()
    local jobs, finished, expected = Lab.numbered(900), {}, {}
    for i, job in ipairs(jobs) do
      table.insert(i % 7 < 2 and finished or expected, job)
    end
    assert(lab.q:enqueue_many(finished))
    lab:drain()
    local _, statuses = assert(lab.q:enqueue_many(jobs))
    for i = 1, #jobs do
      assert.equal(i % 7 < 2 and "duplicate" or "queued", statuses[i])
    end
    assert.same(expected, drained())
    assert.same({ 900, #finished }, { lab.q:stats().totals.queued, lab.q:stats().totals.duplicates })
  end)

  for _, case in ipairs({
    { "invalid", { "job", { f = print } } },
    { "invalid", { "job", { t = { print } } } },
    { "invalid", { "job", { "listed" } } },
    { "invalid", { "job", "text" } },
    { "invalid", { "", {} } },
    { "invalid", { "job", {}, { id = 0.5 } } },
    { "too_big", { "job", {}, { id = ("x"):rep(513) } } },
    { "too_big", { "job", { text = ("x"):rep(17 * 2 ^ 20) } } },
    { "raised", { "job", {}, { delay = -1 } } },
    { "raised", { "job", {}, { replace = true } } },
    { "raised", { "job", {}, {}, "fourth" } },
    { "raised", { 42 } },
    { "raised", false },
  }) do
    it("sends nothing if a late job is bad: " .. case[1], function()
      local jobs = Lab.numbered(1000)
      jobs[999] = case[2] or nil
      local returned, result, message, code = pcall(lab.q.enqueue_many, lab.q, jobs)
      assert.equal(case[1], returned and code or "raised")
      assert.matches("job 999: ", message or result)
      assert.same({}, lab:keys("*"))
    end)
  end

  it("is read without its metatable", function()
    local jobs = setmetatable(Lab.numbered(600), { __len = error, __index = error })
    assert.equal(600, #assert(lab.q:enqueue_many(jobs)))
  end)

  it("is stored as it was when the call began", function()
    local jobs, router = Lab.numbered(2000), lab.client._router
    function router.begin(...) -- in place of a finalizer or a hook
      jobs[1500][2].n = print
      return getmetatable(router).begin(...)
    end
    local ids = assert(lab.q:enqueue_many(jobs))
    assert.same({ n = 1500 }, lab.q:get(ids[1500]).args)
  end)

  it("leaves nothing behind when the list's key has another type", function()
    assert(lab.q:enqueue("job", { n = 2 }))
    lab:drain()
    lab:redis("SET", "jobq:{q}:queue", "theirs")
    local before = lab:keys("*job[:D]*")
    local code, message = Lab.code(lab.q:enqueue_many(Lab.numbered(5)))
    assert.equal("redis", code)
    assert.matches("jobq:{q}:queue holds a string", message, 1, true)
    assert.same(before, lab:keys("*job[:D]*"))

    lab:redis("DEL", "jobq:{q}:queue")
    assert.same({ "queued", "duplicate", "queued" }, (select(2, lab.q:enqueue_many(Lab.numbered(3)))))
    assert.equal(3, lab.q:stats().totals.queued)
  end)
end)
