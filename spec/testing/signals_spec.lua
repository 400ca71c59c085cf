local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")

describe("testing.call", function()
  local function call(handlers, options)
    local worker = testing.client():worker({ queues = { "q" } })
    for name, handler in pairs(handlers) do
      worker:handle(name, handler)
    end
    return testing.call(worker, "job", {}, options)
  end

  it("gives the signals that it is given, to children too, and lets other receives time out", function()
    local result = call({
      job = function(_, job)
        return { { job:receive("a", { "x", 7 }) }, { job:receive("b", "y") }, job:await("c", { { "child" } })[1] }
      end,
      child = function(_, job)
        return { job:receive("a", "z"), job.parent }
      end,
    }, { signals = { [7] = false, z = { 1 } }, id = "p" })
    assert.same({ { false, "7" }, { nil, "timeout" }, { { 1 }, { queue = "q", id = "p" } } }, result)
  end)

  it("gives children their attempts and those of their steps, and keeps their steps meanwhile", function()
    local runs = { fails = 0, recovers = 0, step = 0, own = 0 }
    local function count(name)
      runs[name] = runs[name] + 1
      return runs[name]
    end
    local errors = call({
      job = function(_, job)
        local children =
          { a = { "fails", {}, { attempts = 5 } }, b = { "recovers" }, c = { "own", {}, { attempts = 1 } } }
        return select(2, job:await("all", children, { partial = true }))
      end,
      fails = function(_, job)
        return nil, ("%d of %d"):format(count("fails"), job.attempt)
      end,
      recovers = function(_, job)
        job:step("once", function()
          return count("step")
        end)
        assert(count("recovers") == 3)
      end,
      own = function(_, job)
        job:step("charge", function()
          return nil, count("own")
        end, { attempts = 4 })
      end,
    })
    assert.same({ { a = "5 of 5", c = "4" }, { fails = 5, recovers = 3, step = 1, own = 4 } }, { errors, runs })
  end)

  it("lets steps stand for awaits and receives, and reports the undos", function()
    local report = call({
      job = function(_, job)
        job:undo("refund", { "refund", { order = 1 }, { queue = "money", attempts = 50 } })
        return { job:await("a", { { "x" } })[1], job:await("b", { label = { "x" } }).label, (job:receive("c", "name")) }
      end,
    }, { steps = { a = { 1 }, b = { label = 2 }, c = 3 }, report = true })
    local undo = report.undos[1]
    assert.same({ 1, 2, 3 }, report.result)
    assert.same({ "refund", "money", { order = 1 }, 50 }, { undo.key, undo.queue, undo.args, undo.opts.attempts })
  end)
end)

describe("testing.client", function()
  it("records signals and prepared jobs", function()
    local client = testing.client()
    local q = client:queue("q")
    assert.same({ "sent", "duplicate", "invalid" }, { q:signal("a", 1), q:signal("a"), (Lab.code(q:signal(""))) })
    assert.same({ { queue = "q", name = "a", value = 1 } }, client:signals("q"))
    local line = q:prepare("job", { n = 1 }, { dedup = false })
    assert.same({ "queued", "duplicate" }, select(2, client:enqueue_prepared({ line, line })))
    assert.equal("invalid", (Lab.code(client:enqueue_prepared({ q:prepare("other"), "{" }))))
    assert.same({ 1, { n = 1 } }, { #client:enqueued(), client:enqueued()[1].args })
  end)
end)

describe("testing.drain", function()
  local lab = Lab.each(before_each, after_each)
  local worker, heard

  before_each(function()
    heard = {}
    worker = lab.client:worker({ queues = { "q" } })
    worker:handle("listen", function(args, job)
      heard[job.id] = select(2, job:receive("wait", job.id, { timeout = args.timeout }))
      return args.tells and lab.q:signal(args.tells)
    end)
    worker:handle("tell", function(args)
      return lab.q:signal(args.name) or jobq.fatal()
    end)
  end)

  it("skips timeouts in their order, and after the delayed jobs that come before them", function()
    assert(lab.q:enqueue("listen", { timeout = 100 }, { id = "told" }))
    assert(lab.q:enqueue("tell", { name = "told" }, { delay = 50 }))
    assert(lab.q:enqueue("listen", { timeout = 200, tells = "last" }, { id = "first" }))
    assert(lab.q:enqueue("listen", { timeout = 300 }, { id = "last" }))
    assert(testing.drain(worker))
    assert.same({ told = "told", first = "timeout", last = "last" }, heard)
  end)

  it("says at once that only a signal can go on", function()
    assert(lab.q:enqueue("listen", {}, { id = "j" }))
    local code, message = Lab.code(testing.drain(worker))
    assert.same({ "conflict", "the signal 'j'" }, { code, message:match("the signal 'j'") })
    assert(lab.q:signal("j"))
    assert.equal(1, testing.drain(worker))
  end)
end)
