local Lab = require("spec.support.lab")
local jobq = require("jobq")
local leftovers = require("spec.chaos.leftovers")
local workflows = require("spec.support.workflows")

for _, partitions in ipairs({ 1, 3 }) do
  describe(("an undo, on %d partitions"):format(partitions), function()
    local lab = Lab.each_with_clock(before_each, after_each)
    local other, ran, broken

    before_each(function()
      other, ran, broken = lab.client:queue("other"), {}, {}
      assert(lab.q:configure({ partitions = partitions }) and other:configure({ partitions = partitions }))
    end)

    local handlers = {}

    --- Registers an undo for each word of `args.undos`, and then does what the other arguments say.
    function handlers.order(args, job)
      for name in (args.undos or ""):gmatch("%S+") do
        job:undo(name, { "undo", { name = name }, { queue = name == "b" and "other" or nil, attempts = 1 } })
      end
      if args.child then
        job:await("child", { { "order", args.child, { queue = "other" } } }, { partial = args.partial })
      end
      if args.waits then
        job:receive("wait", "never")
      end
      return args.fails and jobq.fatal("no") or nil
    end

    function handlers.undo(args)
      table.insert(ran, args.name)
      return broken[args.name] or print -- No parent needs an undo's result.
    end

    local function burst(queues)
      return workflows.burst(lab, handlers, { queues = queues or { "q", "other" } })
    end

    local function start(args, options, queues)
      options = options or {}
      options.id = "j"
      assert(lab.q:enqueue("order", args, options))
      burst(queues)
    end

    local function states()
      local found = {}
      for i, undo in ipairs(lab.q:get("j").undos or {}) do
        found[i] = undo.state
      end
      return table.concat(found, " ")
    end

    local function assert_nothing_left()
      assert(lab.q:purge("dead") and other:purge("dead"))
      burst()
      assert.same({}, leftovers({ lab.server }))
    end

    it("is dropped when its job is done", function()
      start({ undos = "a b" }, { keep = 60 })
      local job = lab.q:get("j")
      assert.same({ {}, "done", "dropped" }, { ran, job.state, job.checkpoints[1].state, job.undos })
      assert_nothing_left()
    end)

    for how, finish in pairs({
      dead = function()
        assert(lab.q:signal("never"))
      end,
      cancelled = function()
        assert(lab.q:cancel("j"))
      end,
      purged = function()
        assert(lab.q:purge("blocked"))
      end,
      expired = function()
        lab.clock:step(601)
      end,
    }) do
      it(("runs once, the last first, when its job is %s"):format(how), function()
        start({ undos = "a b c", waits = true, fails = true }, { deadline = 600 })
        assert.same({ {}, "registered registered registered" }, { ran, states() })
        finish()
        burst()
        lab.clock:step(100)
        burst()
        assert.same({ "c", "b", "a" }, ran)
        assert_nothing_left()
      end)
    end

    it("waits until the one before it has ended, however that ends", function()
      start({ undos = "a b c", fails = true }, nil, { "q" })
      lab.clock:step(100)
      burst({ "q" })
      assert.same({ { "c" }, "pending enqueued done" }, { ran, states() })
      local undo = lab.q:get("j").undos[2]
      local record = other:get(undo.id)
      assert.same({ "b", "other", { queue = "q", id = "j" } }, { undo.key, undo.queue, record.parent })
      assert.equal(1, other:stats().totals.queued)
      broken.b = jobq.fatal("no refund")
      burst()
      assert.same({ { "c", "b", "a" }, "done dead done" }, { ran, states() })
      broken.b = nil
      assert(other:retry(undo.id))
      burst()
      assert.same({ { "c", "b", "a", "b" }, "done done done" }, { ran, states() })
      assert.same({ name = "a" }, lab.q:checkpoint("j", "a").args)
      assert_nothing_left()
    end)

    it("goes on although its job's record is deleted, and its id is used again", function()
      start({ undos = "a b", fails = true }, { dedup = 0 }, { "q" })
      assert(lab.q:delete("j"))
      start({ undos = "c", fails = true }, { dedup = 0 })
      table.sort(ran)
      assert.same({ "a", "b", "c" }, ran)
      assert_nothing_left()
    end)

    it("makes a retry of its job a conflict", function()
      start({ undos = "a", fails = true })
      local code, message = Lab.code(lab.q:retry("j"))
      assert.same({ "conflict", "its undos" }, { code, message:match("its undos") })
      assert.same({ 0, { undone = 1 } }, { lab.q:retry_dead() })
      assert.same({ 0, { "a" } }, { burst(), ran })
    end)

    it("makes a retry of a child of its job a conflict", function()
      start({ undos = "a", child = { fails = true } })
      assert.equal("conflict", (Lab.code(other:retry(lab.q:children("j")[1].id))))
      assert.same({ 0, { "a" } }, { burst(), ran })
    end)

    it("of a child makes a retry of its parent a conflict", function()
      start({ child = { undos = "a", fails = true } })
      assert.equal("conflict", (Lab.code(lab.q:retry("j"))))
      assert.same({ "a" }, ran)
    end)

    it("comes after those of descendants", function()
      start({ undos = "a", child = { child = { undos = "c b", waits = true } } })
      assert(lab.q:cancel("j"))
      burst({ "q" })
      assert.same({}, ran)
      burst()
      assert.same({ "b", "c", "a" }, ran)
      assert_nothing_left()
    end)

    for _, who in ipairs({ "its job", "a descendant" }) do
      it(("waits until a cancelled run of %s has stopped"):format(who), function()
        lab:worker(
          [[
          if job.name == "undo" then return note("undone", "") end
          if args.undo then job:undo("u", { "undo" }) end
          if args.child then job:await("child", { { "child" } }) end
          note("began", "")
          while not os.rename(DIR .. "/go", DIR .. "/go") do jobq.sleep(0.005) end
          note("stopped", "")]],
          { concurrency = 4 }
        )
        assert(lab.q:enqueue("order", { undo = true, child = who ~= "its job" }, { id = "j", keep = 600 }))
        lab:await_notes("began")
        assert(lab.q:cancel("j"))
        jobq.sleep(0.3)
        assert.same({ "pending", { "began " } }, { states(), lab:notes() })
        lab:release("go")
        lab:await_notes("undone")
        assert.same({ "began ", "stopped ", "undone " }, lab:notes())
      end)
    end

    it("runs when its job has died by killing its worker", function()
      assert(lab.q:enqueue("order", {}, { id = "j", attempts = 1 }))
      lab:worker([[job:undo("a", { "undo", { name = "a" } }) os.exit(3)]], { lease = 1 }):wait()
      Lab.eventually(function()
        lab.clock:step(2)
        burst()
        return ran[1]
      end)
      assert.same({ "a" }, ran)
    end)

    it("is let into a full queue, and a full Redis", function()
      start({ undos = "b", waits = true })
      assert(other:configure({ max_waiting = 3 }))
      for i = 1, 30 do
        other:enqueue("filler", { i = i }, { delay = 600 })
      end
      lab:redis("CONFIG", "SET", "maxmemory", "1")
      assert(lab.q:cancel("j"))
      burst()
      assert.same({ "b" }, ran)
    end)

    it("keeps a queue from being destroyed until it has ended", function()
      start({ undos = "a b", waits = true })
      local code, message = Lab.code(lab.q:destroy())
      assert.same({ "conflict", "undos", false }, { code, message:match("undos"), lab.q:stats().paused })
      assert(lab.q:cancel("j"))
      assert.same({ "conflict", "conflict" }, { Lab.code(lab.q:destroy()), (Lab.code(other:destroy())) })
      burst()
      assert(lab.q:destroy() and other:destroy())
      assert.same({ { "b", "a" }, {} }, { ran, lab:keys("jobq:{*") })
    end)

    it("is lost with its queue only if that is asked for", function()
      start({ undos = "a b", waits = true })
      assert(lab.q:destroy({ drop_undos = true }))
      assert.same({ 0, {} }, { burst({ "other" }), lab:keys("jobq:{q*") })
    end)
  end)
end

describe("a bad undo", function()
  local lab = Lab.each(before_each, after_each)

  it("makes its job dead, and stores nothing", function()
    for expected, call in pairs({
      ["must be a list {name, args, opts}"] = { "refund" },
      ["the job name must be a string"] = { { 5 } },
      ["option 'id' is invalid"] = { { "refund", {}, { id = "x" } } },
      ["unknown job option 'atempts'"] = { { "refund", {}, { atempts = 2 } } },
      ["option 'queue' must be a queue"] = { { "refund", {}, { queue = "a b" } } },
      ["unknown option 'attempts'"] = { { "refund" }, { attempts = 2 } },
    }) do
      local id = assert(lab.q:enqueue("job", {}, { dedup = false }))
      lab:drain(function(_, job)
        job:undo("u", call[1], call[2])
      end)
      local job = lab.q:get(id)
      assert.matches("undo 'u': " .. expected, job.error, 1, true)
      assert.same({ "dead" }, { job.state, job.checkpoints })
    end
  end)
end)
