local Lab = require("spec.support.lab")
local groups = require("spec.support.groups")
local jobq = require("jobq")

describe("groups", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(words, options)
    return groups.fill(lab.q, words, options)
  end

  local function drain(handler, options)
    return table.concat(lab:drain(handler, options), " ")
  end

  local function ids(jobs)
    for i, job in ipairs(jobs) do
      jobs[i] = job.id
    end
    return table.concat(jobs, " ")
  end

  describe("as an option", function()
    it("reach the handler and the record, whatever their bytes, and stay apart", function()
      local names = { "a", "a:", "{x}", "}", "a}:meta", "\0\255", "s", "_turns", ("x"):rep(512), "42" }
      for _, name in ipairs(names) do
        local id = assert(lab.q:enqueue("job", {}, { group = name == "42" and 42 or name }))
        assert.same({ name, id }, { lab.q:get(id).group, lab.q:id("job", {}, { group = name }) })
        assert.equal(1, lab.q:group(name):stats().waiting)
      end
      assert(lab.q:enqueue("job"))
      assert.same({ 11, 10 }, { lab.q:stats().waiting, lab.q:stats().groups })
      local seen = {}
      drain(function(args, job)
        seen[#seen + 1] = next(args) == nil and job.group
      end)
      assert.same({ names, {} }, { seen, groups.keys(lab) })
    end)

    it("refuse an empty, oversized or wrongly typed name, and store nothing", function()
      for _, bad in ipairs({ "", true, false, {}, 1.5, ("x"):rep(513) }) do
        local expected = bad == ("x"):rep(513) and "too_big" or "invalid"
        local code, message = Lab.code(lab.q:enqueue("job", {}, { group = bad }))
        assert.same({ expected, "the group" }, { code, message:match("the group") })
        assert.equal(expected, Lab.code(lab.q:enqueue_many({ { "good" }, { "job", {}, { group = bad } } })))
        assert.equal(expected, Lab.code(lab.q:group(bad)))
      end
      assert.same({}, lab:keys("*"))
    end)

    it("make equal jobs of two groups two jobs, and a live id in another group a conflict", function()
      assert.same({ "queued", "queued", "queued", "duplicate" }, (select(
        2,
        lab.q:enqueue_many({
          { "job", {}, { group = "a" } },
          { "job", {}, { group = "b" } },
          { "job" },
          { "job", {}, { group = "a" } },
        })
      )))
      fill("a1")
      assert.equal("conflict", Lab.code(lab.q:enqueue("job", {}, { id = "a1", group = "b", replace = true })))
      assert.equal("conflict", Lab.code(lab.q:enqueue("job", {}, { id = "a1" })))
      assert.equal("replaced", select(2, lab.q:enqueue("job", { n = 2 }, { id = "a1", group = "a", replace = true })))
      assert.same({ "a", 2 }, { lab.q:get("a1").group, lab.q:get("a1").args.n })
    end)

    it("come from a queue's defaults, and from a schedule", function()
      local q = lab.client:queue("q", { group = "a" })
      assert.equal(q:id("job"), (q:enqueue("job")))
      assert(lab.q:schedule("tick", { every = 0.05, name = "job", opts = { group = "b" } }))
      local seen = {}
      drain(function(_, job)
        seen[#seen + 1] = job.group
      end, { max_jobs = 2 })
      assert.same({ "a", "b" }, seen)
    end)
  end)

  describe("take turns", function()
    it("with each other and with the jobs that have none", function()
      fill("a1 a2 a3 a4 b1 c1 c2 -1 -2 -3")
      assert.equal("a1 b1 c1 -1 a2 c2 -2 a3 -3 a4", drain())
      assert.same({}, groups.keys(lab))
    end)

    it("with the jobs that have none, also when one job runs at a time and its group waits for it", function()
      assert(lab.q:configure({ ordered = true, concurrency = 1 }))
      fill("a1 a2 a3 a4 -1 -2")
      assert.equal("a1 -1 a2 -2 a3 a4", drain())
      assert.same({}, groups.keys(lab))
    end)

    it("so that a small group waits one turn behind a large one", function()
      assert(lab.q:enqueue_many(Lab.numbered(3000, { group = "big" })))
      drain(nil, { max_jobs = 100 })
      fill("small1")
      assert.matches(" small1$", drain(nil, { max_jobs = 2 }))
    end)

    it("by weight, also when each fetch takes one job", function()
      assert(lab.q:group("a"):configure({ weight = 3 }))
      for _, options in ipairs({ { burst = true }, { burst = true, max_jobs = 1 } }) do
        fill("a1 a2 a3 a4 a5 a6 a7 b1 b2 b3")
        local order = {}
        while lab.q:stats().waiting > 0 do
          order[#order + 1] = drain(nil, options)
        end
        assert.equal("a1 a2 a3 b1 a4 a5 a6 b2 a7 b3", table.concat(order, " "))
      end
    end)

    it("while priority orders the jobs within each", function()
      fill("a1 b1")
      fill("a2", { priority = 5 })
      fill("a3", { priority = -1 })
      fill("a4")
      assert.equal("a2 b1 a1 a4 a3", drain())
    end)
  end)

  describe("have settings:", function()
    it("a pause holds one group, and is all that an empty one leaves", function()
      assert(lab.q:group("a"):pause())
      assert.same({ { name = "a", waiting = 0, running = 0, paused = true } }, lab.q:groups())
      fill("a1 b1")
      assert.equal("b1", drain())
      assert(lab.q:group("a"):resume())
      assert.same({ "a1", {} }, { drain(), groups.keys(lab) })
    end)

    it("max_waiting counts delayed jobs, has an override, and leaves no marker", function()
      assert(lab.q:configure({ group_max_waiting = 2 }))
      assert(lab.q:group("b"):configure({ max_waiting = 3 }))
      fill("a1", { delay = 60 })
      fill("a2 b1 b2 b3 -1 -2 -3")
      for _, group in ipairs({ "a", "b" }) do
        local code, message = Lab.code(lab.q:enqueue("job", {}, { group = group }))
        assert.same({ "queue_full", "its group" }, { code, message:match("its group") })
      end
      local _, _, code, _, statuses = lab.q:enqueue_many(Lab.numbered(3, { group = "c" }))
      assert.same({ "queue_full", { "queued", "queued", false } }, { code, statuses })
      assert(lab.q:group("b"):configure({ max_waiting = false }))
      drain()
      assert.equal("queued", select(2, lab.q:enqueue("job", {}, { group = "a" })))
    end)

    it("a rate holds each group, and a delayed job does not hold up the ready ones", function()
      assert(lab.q:configure({ group_rate = { 2, 600 } }))
      assert(lab.q:group("b"):configure({ rate = { 3, 600 } }))
      fill("a0", { delay = 3600 })
      fill("a1 a2 a3 b1 b2 b3 b4 -1 -2 -3 -4")
      local order = lab:drain()
      table.sort(order)
      assert.equal("-1 -2 -3 -4 a1 a2 b1 b2 b3", table.concat(order, " "))
      assert.equal(2, lab.q:group("a"):purge())
      fill("a4")
      assert.equal("", drain())
      assert(lab.q:configure({ group_rate = false }))
      assert.equal("a4", drain())
    end)

    it("lifting a limit frees more groups than one script looks at", function()
      assert(lab.q:configure({ group_rate = { 1, 600 } }))
      local jobs = {}
      for i = 1, 3000 do
        jobs[i] = { "job", { n = i }, { group = i % 1500 } }
      end
      assert(lab.q:enqueue_many(jobs))
      assert.equal(1500, #lab:drain())
      assert(lab.q:configure({ group_rate = false }))
      assert.equal(1500, #lab:drain(nil, { max_jobs = 1500 }))
      assert.same({}, groups.keys(lab))
    end)

    it("bad ones raise, and name the option", function()
      for name, bad in pairs({ group_concurrency = 0, group_rate = { 1 }, group_max_waiting = "1", ordered = 1 }) do
        assert.error_matches(function()
          lab.q:configure({ [name] = bad })
        end, name)
      end
      assert.error_matches(function()
        lab.q:group("a"):configure({ weight = 0.5 })
      end, "weight")
    end)
  end)

  describe("are throttled", function()
    local function throttling(seconds)
      local done = false
      return function(_, job)
        if not done then
          done = true
          return jobq.throttle(seconds)
        end
        assert(job.attempt == 1, "it was charged")
      end
    end

    it("one at a time, and the job keeps its place and its attempts", function()
      fill("a1 a2 b1 b2", { attempts = 1 })
      local began = lab:now()
      assert.equal("a1 b1 b2 a1 a2", drain(throttling(1), { max_jobs = 5 }))
      assert.is_true(lab:now() - began >= 1)
      assert.same({ 4, {} }, { lab.q:stats().totals.done, groups.keys(lab) })
    end)

    it("or, by a job with none, the whole queue on every partition", function()
      assert(lab.q:configure({ partitions = 4 }))
      assert(lab.q:enqueue_many(Lab.numbered(40)))
      assert.equal(1, #lab:drain(throttling(600)))
      assert.same({ 0, 40 }, { #lab:drain(), lab.q:stats().waiting })
    end)
  end)

  describe("can be looked at", function()
    it("the fullest first, in pages, on any number of partitions", function()
      for _, partitions in ipairs({ 1, 4 }) do
        assert(lab.q:configure({ partitions = partitions }))
        fill("a1 b1 b2 b3 c1 c2 d1 e1 e2")
        local found, cursor = {}, nil
        repeat
          local page
          page, cursor = assert(lab.q:groups({ limit = 2, cursor = cursor }))
          for _, group in ipairs(page) do
            found[#found + 1] = group.name .. group.waiting
          end
        until not cursor
        assert.same({ "b3 c2 e2 a1 d1", 5 }, { table.concat(found, " "), lab.q:stats().groups })
        assert.same({ 9, {} }, { lab.q:purge("waiting"), groups.keys(lab) })
      end
      assert.equal("invalid", Lab.code(lab.q:groups({ cursor = "nonsense" })))
    end)

    it("one by one, with their waiting and delayed jobs", function()
      local empty = { waiting = 0, delayed = 0, blocked = 0, running = 0, paused = false, oldest_age = 0 }
      assert.same(empty, lab.q:group("a"):stats())
      assert.same({ {}, 0, {} }, { lab.q:group("a"):list(), lab.q:group("a"):purge(), (lab.q:groups()) })
      fill("a1 b1")
      jobq.sleep(0.2)
      fill("a2", { priority = 9 })
      fill("a3 b3", { delay = 60 })
      local a = lab.q:group("a")
      local stats = a:stats()
      assert.same({ 2, 1, true }, { stats.waiting, stats.delayed, stats.oldest_age >= 0.2 })
      assert.is_true(lab.q:stats().oldest_age >= 0.2)
      local first, cursor = a:list({ limit = 2 })
      local rest = a:list({ cursor = cursor })
      assert.same({ "delayed", "a2 a1", "a3" }, { rest[1].state, ids(first), ids(rest) })
      assert.equal("a1 b1 a2", ids((lab.q:list("waiting"))))
      assert(lab.q:promote("a3"))
      assert.same({ 3, 0 }, { a:stats().waiting, a:stats().delayed })
      assert.same({ 3, "b1" }, { a:purge(), drain() })
      assert.same({ 1, {} }, { lab.q:purge("delayed"), groups.keys(lab) })
    end)
  end)

  describe("leave no key", function()
    it("whichever way their jobs end", function()
      assert(lab.q:configure({ ordered = true, group_concurrency = 2 }))
      fill("cancel1 fatal1 lost1 followed1 followedcancel1 stopped1")
      fill("expire1", { expires = 0.001 })
      fill("delaylost1 delaycancel1", { delay = 0.2 })
      lab:redis("DEL", "jobq:{q}:jobDetails:lost1", "jobq:{q}:jobDetails:delaylost1")
      assert(lab.q:cancel("cancel1") and lab.q:cancel("delaycancel1"))
      jobq.sleep(0.25)
      drain(function(args, job)
        if job.id:find("^followed") and not args.again then
          assert(lab.q:enqueue("job", { again = true }, { id = job.id, group = job.group }))
          assert(lab.q:group(job.group):stats().waiting == 1)
        end
        if job.id == "stopped1" or job.id == "followedcancel1" then
          assert(lab.q:cancel(job.id))
        end
        return job.id == "fatal1" and jobq.fatal("no")
      end)
      local totals = lab.q:stats().totals
      assert.same({ 2, 1, 2, 1, 5 }, { totals.done, totals.died, totals.lost, totals.expired, totals.cancelled })
      assert.same({ {}, 0 }, { groups.keys(lab), lab.q:stats().groups })
      assert(lab.q:retry("fatal1"))
      assert.same({ "fatal1", {} }, { drain(), groups.keys(lab) })
    end)

    it("after many groups of one job, drained on a full Redis", function()
      local jobs = {}
      for i = 1, 10000 do
        jobs[i] = { "job", {}, { group = i, dedup = 0 } }
      end
      assert(lab.q:configure({ ordered = true }))
      assert(lab.q:enqueue_many(jobs))
      lab:redis("CONFIG", "SET", "maxmemory", "1")
      assert.is_nil(lab.q:enqueue("job", {}, { group = "more" }))
      assert.same({ 10000, {} }, { #lab:drain(), groups.keys(lab) })
    end)
  end)

  describe("on partitions", function()
    before_each(function()
      assert(lab.q:configure({ partitions = 8 }))
    end)

    it("keep their jobs together, which calls by id still find", function()
      fill("a1 a2 a3 a4 a5 a6", { keep = 60 })
      fill("a7", { delay = 60 })
      local q = lab:connect():queue("q")
      assert.same({ "a", 1 }, { q:get("a3").group, #lab:keys("*:group:a") })
      assert.same({ "a1", false, "a2" }, { q:get_many({ "a1" })[1].id, q:get_many({ "none" })[1], q:get("a2").id })
      assert(q:cancel("a2") and q:promote("a7"))
      assert.equal(
        "a1 a3 a4 a5 a6 a7",
        drain(function(_, job)
          return job.id == "a4" and jobq.fatal("no") or "result"
        end)
      )
      assert.same({ "result", true, true }, { q:wait("a5", 5).result, q:retry("a4"), q:delete("a6") })
      assert.equal("not_found", Lab.code(q:get("a6")))
    end)

    it("give the newest copy of an id that several have, and cancel all", function()
      assert.not_equal(lab.q._partitions:of_group("a"), lab.q._partitions:of_group("b"))
      assert(lab.q:enqueue("job", {}, { id = "x", group = "a" }))
      assert(lab.q:enqueue("job", {}, { id = "x", group = "b" }))
      assert.same({ "b", "b" }, { lab.q:get("x").group, lab.q:get_many({ "x" })[1].group })
      assert.same({ true, 0 }, { lab.q:cancel("x"), lab.q:stats().waiting })
    end)

    it("refuse a schedule, and a change of partitions that would strand a pause", function()
      assert.equal("invalid", Lab.code(lab.q:schedule("tick", { every = 60, name = "job", opts = { group = "a" } })))
      assert(lab.q:group("a"):pause())
      assert.matches("a group has an override, a pause", select(2, lab.q:configure({ partitions = 2 })))
      assert(lab.q:group("a"):resume())
      fill("a1")
      assert.matches("must be empty", select(2, lab.q:configure({ partitions = 2 })))
      drain()
      assert(lab.q:configure({ partitions = 1 }))
      assert(lab.q:schedule("tick", { every = 60, name = "job", opts = { group = "a" } }))
      assert.equal("conflict", Lab.code(lab.q:configure({ partitions = 2 })))
    end)
  end)
end)
