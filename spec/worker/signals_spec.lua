local Lab = require("spec.support.lab")
local exact = require("spec.support.exact")
local jobq = require("jobq")
local leftovers = require("spec.chaos.leftovers")
local workflows = require("spec.support.workflows")

for _, partitions in ipairs({ 1, 4 }) do
  describe(("a signal, on %d partitions"):format(partitions), function()
    local lab = Lab.each_with_clock(before_each, after_each)
    local heard

    before_each(function()
      heard = {}
      assert(lab.q:configure({ partitions = partitions }))
    end)

    local function listen(args, job)
      local value, name = job:receive("wait", args.names, { timeout = args.timeout })
      table.insert(heard, { value, name })
      if args.fails and job.attempt == 1 then
        return jobq.retry("once more", 0)
      end
      return name
    end

    local function burst()
      return workflows.burst(lab, { listen = listen })
    end

    local function start(args, id)
      assert(lab.q:enqueue("listen", args, { id = id or "j", keep = 600 }))
      burst()
    end

    it("wakes the job that waits for it, with its exact value", function()
      start({ names = "paid:\0\255}" })
      local job = lab.q:get("j")
      assert.same({ "blocked", "signal", { "paid:\0\255}" } }, { job.state, job.reason, job.signals })
      assert.same({ { key = "wait", kind = "receive", state = "waiting" } }, job.checkpoints)
      assert.equal("conflict", (Lab.code(lab.q:checkpoint("j", "wait"))))
      assert.equal(0, burst())
      local value = { amount = 1.5, bytes = "\255", none = jobq.null }
      assert.equal("sent", lab.q:signal("paid:\0\255}", value))
      assert.equal(1, burst())
      assert.equal(exact({ { value, "paid:\0\255}" } }), exact(heard))
      assert.same({ value, "paid:\0\255}" }, { lab.q:checkpoint("j", "wait") })
      assert.same({}, leftovers({ lab.server }))
    end)

    it("may come before its job exists, and the first of a name wins", function()
      assert.same({ "sent", "duplicate" }, { lab.q:signal(7, false), lab.q:signal("7", "second") })
      assert.equal("sent", lab.q:signal("plain"))
      start({ names = 7 })
      start({ names = "plain" }, "k")
      assert.same({ { false, "7" }, { true, "plain" } }, heard)
    end)

    it("belongs to its queue, and goes after its ttl", function()
      assert(lab.client:queue("other"):signal("a"))
      assert(lab.q:signal("a", 1, { ttl = 5 }))
      lab.clock:step(6)
      start({ names = "a" })
      assert.same({}, heard)
      assert.equal("sent", lab.q:signal("a", 2))
      burst()
      assert.same({ { 2, "a" } }, heard)
    end)

    it("is the first that was sent of several names, whenever the job looks", function()
      start({ names = { "a", "b", "c" } })
      assert(lab.q:signal("c", 3) and lab.q:signal("a", 1))
      start({ names = { "a", "b", "c" } }, "late")
      assert.same({ { 3, "c" }, { 3, "c" } }, heard)
      assert.same({}, leftovers({ lab.server }))
    end)

    it("wakes every job that waits for it", function()
      local jobs = {}
      for i = 1, 700 do
        jobs[i] = { "listen", { names = "go", n = i } }
      end
      assert(lab.q:enqueue_many(jobs))
      burst()
      assert.equal(700, lab.q:stats().blocked)
      assert(lab.q:signal("go"))
      burst()
      assert.same({ 700, 0 }, { #heard, lab.q:stats().blocked })
      assert.same({}, leftovers({ lab.server }))
    end)

    it("that comes after the timeout is seen in no replay", function()
      start({ names = "a", timeout = 60, fails = true })
      local link = lab.q:explain("j")[1]
      assert.same({ "signal", "It waits for the signal 'a'." }, { link.reason, link.message })
      assert.near(lab:now() + 60, link.ends_at, 5)
      lab.clock:step(61)
      assert(lab.q:signal("a"))
      burst()
      assert.same({ { nil, "timeout" }, { nil, "timeout" } }, heard)
      assert.equal("timeout", lab.q:get("j").checkpoints[1].state)
      assert.equal("timeout", (Lab.code(lab.q:checkpoint("j", "wait"))))
    end)

    it("that came before the timeout is seen in every replay, however late the worker is", function()
      start({ names = { "a", "b" }, timeout = 60, fails = true })
      assert(lab.q:signal("b", "x", { ttl = 1 }))
      lab.clock:step(600)
      burst()
      assert.same({ { "x", "b" }, { "x", "b" } }, heard)
    end)

    it("is only looked for with a timeout of 0", function()
      start({ names = "a", timeout = 0 })
      assert.same({ { nil, "timeout" } }, heard)
    end)

    it("times out within its period after the clock has gone back", function()
      start({ names = "a", timeout = 60 })
      lab.clock:step(-3600)
      burst()
      burst()
      lab.clock:step(61)
      burst()
      assert.same({ { nil, "timeout" } }, heard)
    end)

    it("sends its job to the front of its priority", function()
      start({ names = "a" })
      for i = 1, 5 do
        assert(lab.q:enqueue("other", { i = i }, { group = partitions > 1 and "g" or nil }))
      end
      assert(lab.q:signal("a"))
      assert.is_true(partitions > 1 or lab.q:list("waiting")[1].id == "j")
      assert.equal(6, lab.q:stats().waiting)
    end)

    it("leaves nothing of a job that is cancelled, purged or expired", function()
      start({ names = { "a", "b" }, timeout = 600 }, "cancelled")
      assert(lab.q:cancel("cancelled"))
      start({ names = "a" }, "purged")
      assert.equal(1, lab.q:purge("blocked"))
      assert(lab.q:enqueue("listen", { names = "a" }, { deadline = 10 }))
      burst()
      lab.clock:step(11)
      burst()
      assert.equal("cancelled", lab.q:get("cancelled").checkpoints[1].state)
      assert.same({ 1, {} }, { lab.q:stats().totals.expired, leftovers({ lab.server }) })
    end)

    it("gets into a full Redis only if a job waits for it", function()
      start({ names = "a" })
      lab:redis("CONFIG", "SET", "maxmemory", "1")
      assert.equal("full", (Lab.code(lab.q:signal("b"))))
      assert.equal("sent", lab.q:signal("a"))
      burst()
      assert.same({ { true, "a" } }, heard)
    end)

    it("reaches an idle worker in another process", function()
      lab:worker([[note("heard", job:receive("wait", "a"))]])
      assert(lab.q:enqueue("listen"))
      lab:await_stat("blocked", 1)
      assert(lab.q:signal("a", "hello"))
      assert.same({ "hello a" }, lab:await_notes("heard"))
    end)
  end)
end

describe("a bad signal or receive", function()
  local lab = Lab.each(before_each, after_each)

  it("is refused by name, and stores nothing", function()
    for message, call in pairs({
      ["invalid the signal's name is empty"] = { "" },
      ["invalid the signal's name must be a string or an integer, got nil"] = {},
      ["too_big the signal's name is longer than the limit of 512 bytes"] = { ("x"):rep(513) },
      ["too_big the signal's value is larger than the limit of 1 MiB"] = { "a", ("x"):rep(2 ^ 20) },
    }) do
      assert.equal(message, table.concat({ Lab.code(lab.q:signal(call[1], call[2])) }, " "))
    end
    assert.matches("value.*f.*function", select(2, Lab.code(lab.q:signal("a", { f = print }))))
    for _, options in ipairs({ { ttl = 0 }, { ttl = "1" }, { tll = 1 } }) do
      assert.error_matches(function()
        lab.q:signal("a", 1, options)
      end, "option 't[tl]l'")
    end
    assert.same({}, lab:keys("*"))
  end)

  it("makes its job dead", function()
    local many = {}
    for i = 1, 101 do
      many[i] = "n" .. i
    end
    for expected, call in pairs({
      ["it needs the name of a signal"] = {},
      ["name 2: the signal's name is empty"] = { { "a", "" } },
      ["the names must be a list"] = { { timeout = 5 } },
      ["it is past the limit of 100 names"] = { many },
      ["option 'timeout' must be a number of seconds"] = { "a", { timeout = -1 } },
      ["unknown option 'timout'"] = { "a", { timout = 1 } },
      ["the options must be a table, got number"] = { "a", 900 },
    }) do
      local id = assert(lab.q:enqueue("job", {}, { dedup = false }))
      lab:drain(function(_, job)
        job:receive("wait", call[1], call[2])
      end)
      local job = lab.q:get(id)
      assert.matches("receive 'wait': " .. expected, job.error, 1, true)
      assert.same({ "dead" }, { job.state, job.checkpoints })
    end
  end)
end)
