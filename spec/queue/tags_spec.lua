local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")
local workflows = require("spec.support.workflows")

local function list(client, tag, limit, between)
  local found, cursor = {}, nil
  repeat
    local page
    page, cursor = assert(client:tagged(tag):list({ cursor = cursor, limit = limit }))
    table.move(page, 1, #page, #found + 1, found)
    if between then
      between()
    end
  until not cursor
  return found
end

for _, partitions in ipairs({ 1, 3 }) do
  describe(("a tag, on %d partitions"):format(partitions), function()
    local lab = Lab.each_with_clock(before_each, after_each)
    local T = { tags = { "t" } }

    before_each(function()
      assert(lab.q:configure({ partitions = partitions }))
    end)

    local function found(tag)
      local words = {}
      for i, job in ipairs(list(lab.client, tag or "t")) do
        words[i] = ("%s %s %s"):format(job.queue, job.id:match("^%a+"), job.state)
      end
      table.sort(words)
      return table.concat(words, ", ")
    end

    local function enqueue(id, options)
      options = options or {}
      options.id, options.tags = id, options.tags or T.tags
      return assert(lab.q:enqueue(id, {}, options))
    end

    it("finds its jobs in every queue and state, and leaves no key when they have gone", function()
      enqueue("done", { keep = 60 })
      enqueue("gone")
      enqueue("dead", { tags = { "u", "t", "t", 7 } })
      enqueue("delayed", { delay = 600, keep = 60 })
      enqueue("blocked")
      enqueue("other", { tags = { "tt" }, keep = 60 })
      assert(lab.client:queue("a", T):enqueue("job", {}, { id = "waiting" }))
      local seen
      lab:drain(function(_, job)
        seen = job.name == "dead" and job.tags or seen
        return job.name == "dead" and jobq.fatal() or job.name == "blocked" and job:receive("r", "never")
      end)
      assert.equal("a waiting waiting, q blocked blocked, q dead dead, q delayed delayed, q done done", found())
      assert.same({ { "u", "t", "7" }, "q dead dead" }, { seen, found(7) })
      assert.equal(3, lab.client:tagged("t"):cancel())
      assert.equal("q dead dead, q delayed cancelled, q done done", found())
      assert(lab.q:delete("dead") and lab.q:delete("done"))
      lab.clock:step(61)
      assert.same({ "", {} }, { found(), lab:keys("*:tag*") })
    end)

    it("is no part of the id, and changes with a replace", function()
      assert.equal(lab.q:id("job"), (lab.q:enqueue("job", {}, T)))
      assert.equal("duplicate", select(2, lab.q:enqueue("job", {}, { tags = { "u" } })))
      assert(lab.q:purge("waiting"))
      enqueue("a")
      enqueue("a", { replace = true, tags = { "u" } })
      assert.same({ "", "q a waiting" }, { found(), found("u") })
      assert(lab.q:enqueue("a", { n = 1 }, { id = "a", replace = true }))
      assert.same({ {} }, { lab:keys("*:tag*"), lab.q:get("a").tags })
    end)

    it("belongs to one copy of an id", function()
      enqueue("a", { dedup = 0, keep = 60 })
      lab:drain(function(_, job)
        if job.tags[1] == "t" then
          enqueue("a", { dedup = 0, keep = 60, tags = { "u" } })
          assert.same({ "q a running", "q a waiting" }, { found(), found("u") })
          assert.equal(1, lab.client:tagged("t"):cancel())
          assert.same({ "q a cancelled", "q a waiting" }, { found(), found("u") })
        end
      end)
      assert.same({ "", "q a done" }, { found(), found("u") })
      for _, tags in ipairs({ T.tags, {} }) do
        enqueue("a", { dedup = 0, tags = tags })
        lab:drain(function()
          return jobq.fatal()
        end)
      end
      assert.same({}, lab:keys("*:tag*"))
    end)

    it("is listed once for each job, and cancels each, however they move meanwhile", function()
      local jobs = {}
      for n = 1, 240 do
        jobs[n] =
          { "job", { n = n }, { tags = T.tags, keep = 600, priority = n % 5, group = n % 2 == 0 and n % 7 or nil } }
      end
      assert(lab.q:enqueue_many(jobs))
      local seen = {}
      local function work()
        lab:drain(function(args, job)
          return args.n % 3 == 0 and job.attempt == 1 and jobq.retry("no", 0) or args.n % 3 == 1 and jobq.later(600)
        end, { burst = true, max_jobs = 6 })
      end
      for _, job in ipairs(list(lab.client, "t", 9, work)) do
        assert.is_nil(seen[job.id])
        seen[job.id], seen[#seen + 1] = true, job.id
      end
      local done = lab.q:stats().totals.done
      assert.same({ 240, true, 240 - done }, { #seen, done > 0, lab.client:tagged("t"):cancel() })
      assert.equal(0, #lab:drain())
    end)

    it("goes to children and undos, of which a cancel spares the undos", function()
      local handlers, options = {}, { queues = { "q", "a" } }
      function handlers.order(_, job)
        job:undo("refund", { "refund" })
        job:await("kids", { { "kid", {}, { queue = "a", delay = 600, tags = { "own" } } } }, { partial = true })
        error("it has gone on")
      end
      function handlers.refund(_, job)
        job:await("kids", { { "kid", {}, { delay = 600 } } })
      end
      enqueue("order", { keep = 60 })
      workflows.burst(lab, handlers, options)
      assert.same({ "t", "own" }, list(lab.client, "own")[1].tags)
      assert.equal(2, lab.client:tagged("t"):cancel())
      workflows.burst(lab, handlers, options)
      assert.equal(0, lab.client:tagged("t"):cancel())
      assert.equal("q child delayed, q order cancelled, q undo blocked", found())
    end)

    it("cancels a parent before its children, although the job above it lacks the tag", function()
      assert(lab.q:enqueue("root"))
      workflows.burst(lab, {
        root = function(_, job)
          job:await("all", { { "middle", {}, { tags = T.tags, keep = 60 } } })
        end,
        middle = function(_, job)
          job:await("all", { { "leaf", {}, { queue = "a", delay = 600, keep = 60 } } }, { partial = true })
        end,
      })
      assert.equal(2, lab.client:tagged("t"):cancel())
      local leaf, middle = (table.unpack or unpack)(list(lab.client, "t"))
      assert.same({ "leaf", "middle", true }, { leaf.name, middle.name, middle.ended_at < leaf.ended_at })
    end)

    it("goes to ticks, prepared jobs and the jobs of a batch", function()
      assert(lab.q:schedule("s", { every = 60, name = "job", opts = { tags = T.tags, keep = 600 } }))
      assert(lab.client:enqueue_prepared({ lab.q:prepare("job", {}, { id = "prepared", tags = T.tags }) }))
      lab.clock:step(60)
      local tags = {}
      local worker = lab.client:worker({ queues = { "q" } }):handle_batch("job", function(jobs)
        for _, job in ipairs(jobs) do
          table.insert(tags, job.tags[1])
        end
      end)
      assert(testing.drain(worker) and lab.q:unschedule("s"))
      assert.same({ { "t", "t" }, "q schedule done", {} }, { tags, found(), lab:keys("*:tag:*") })
    end)

    it("that is always in use forgets the records that have expired", function()
      for round = 1, 30 do
        assert(lab.q:enqueue_many(Lab.numbered(20, { tags = T.tags, keep = round == 1 and 1e6 or 100, dedup = false })))
        lab:drain()
        lab.clock:step(60)
      end
      local members = 0
      for _, key in ipairs(lab:keys("*:tagged:t")) do
        members = members + lab:redis("ZCARD", key)
      end
      assert.same({ 40, true }, { #list(lab.client, "t"), members < 250 })
    end)
  end)
end

describe("the option tags", function()
  local lab = Lab.each(before_each, after_each)

  it("takes any bytes, and keeps each tag to its own key and slot", function()
    local tags = { "}", "%7d", "%", "%25", "\0\255", "{a}", "a b\n", "ged:t", ("x"):rep(512), "*" }
    for i, tag in ipairs(tags) do
      assert(lab.q:enqueue("job", {}, { id = i, tags = { tag } }))
    end
    for i, tag in ipairs(tags) do
      local jobs = list(lab.client, tag)
      assert.same({ 1, tostring(i), { tag } }, { #jobs, jobs[1].id, jobs[1].tags })
    end
    for _, key in ipairs(lab:keys("*:tag:*")) do
      assert.matches("^jobq:{q}:tag:[^}]*$", key)
    end
  end)

  it("is refused by name if it is bad", function()
    for expected, tags in pairs({
      ["too_big option 'tags' is past the limit of 10"] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 },
      ["invalid tag 2: the tag is empty"] = { "a", "" },
      ["too_big tag 1: the tag is longer than"] = { ("x"):rep(513) },
      ["invalid tag 1: the tag must be a string"] = { true },
      ["invalid option 'tags' must be a list"] = { user = 42 },
    }) do
      assert.matches(expected, table.concat({ Lab.code(lab.q:enqueue("job", {}, { tags = tags })) }, " "), 1, true)
    end
    assert.error_matches(function()
      lab.q:enqueue("job", {}, { tags = "user:42" })
    end, "option 'tags' must be a list, got string")
    assert.equal("invalid", (Lab.code(lab.client:tagged(""):list())))
    assert.equal("invalid", (Lab.code(lab.client:tagged():cancel())))
    assert.equal("invalid", (Lab.code(lab.client:tagged("t"):list({ cursor = "q/0:x" }))))
    assert.same({}, lab:keys("*"))
  end)
end)
