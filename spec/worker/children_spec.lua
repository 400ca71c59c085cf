-- job:await, and what becomes of a tree.
local Lab = require("spec.support.lab")
local MESSAGE = require("jobq.protocol.workflow").MESSAGE
local jobq = require("jobq")
local merged = require("spec.support.merged")
local workflows = require("spec.support.workflows")
local children, states = workflows.children, workflows.states

describe("a parent", function()
  local lab = Lab.each(before_each, after_each)
  local BOTH = { queues = { "q", "other" } }
  local runs

  local function double(args)
    runs[args.n] = (runs[args.n] or 0) + 1
    return args.n * 2
  end

  local function parent_of(list, options)
    return function(_, job)
      return { job:await("all", list, options) }
    end
  end

  local function start(options)
    assert(lab.q:enqueue("parent", {}, merged({ id = "p", keep = 60, dedup = 0 }, options)))
  end

  local function burst(handlers, options)
    return workflows.burst(lab, handlers, options)
  end

  local function parent()
    return (assert(lab.q:get("p")))
  end

  --- Leaves the parent blocked on children in the queue "other", and returns their ids.
  local function block(handlers, options)
    local ids = {}
    start(options)
    burst(handlers)
    for i, child in ipairs((assert(lab.q:children("p")))) do
      ids[i] = child.id
    end
    assert.equal("blocked", parent().state)
    return ids
  end

  before_each(function()
    runs = {}
  end)

  it("on its children's partition hears of them with no message, unless too many end together", function()
    local monitor = lab:spawn({ "redis-cli", "-p", tostring(lab.server.port), "monitor" })
    monitor:await_lines()
    local function has_posted_an_ending(mark)
      lab:redis("ECHO", mark)
      Lab.eventually(function()
        return monitor:output():find(mark, 1, true)
      end)
      return monitor:output():find('"HSET" "jobq:{q}:messages" "' .. MESSAGE.ended .. " ", 1, true) ~= nil
    end
    local handlers = { parent = parent_of({ { "double", { n = 1 }, { priority = -1 } } }), double = double }
    start()
    burst(handlers)
    assert.same({ { 2 } }, parent().result)
    assert.is_false(has_posted_an_ending("after one parent"))

    assert(lab.q:enqueue_many(Lab.numbered(200)))
    local worker = lab.client:worker({ queues = { "q" } }):handle("job", handlers.parent)
    assert(worker:handle_batch("double", function() end, { size = 200, wait = 60 }):run({ burst = true }))
    assert.same({ 2 * 201, 0 }, { lab.q:stats().totals.done, lab.q:stats().blocked })
    assert.is_true(has_posted_an_ending("after many"))
  end)

  it("hears of a child once, although a key of its own is damaged for a while", function()
    start()
    local key
    local worker = workflows.worker(lab, {
      parent = parent_of({ { "child" } }),
      child = function()
        key = lab:keys("jobq:{q}:memory:*")[1]
        lab:redis("RENAME", key, "moved")
        lab:redis("SET", key, "no hash")
        return 7
      end,
    })
    worker:run({ max_jobs = 2 })
    lab:redis("RENAME", "moved", key)
    lab:worker([[return job:await("all", { { "child" } })]])
    assert.equal(2, lab:await_stat("done", 2).totals.done)
    assert.same({ 7 }, parent().result)
  end)

  it("is blocked until its children have ended, and gets their results in order", function()
    local list = { { "double", { n = 1 }, { queue = "other" } }, { "quiet", nil, { queue = "other", priority = 1 } } }
    list[3] = { "double", { n = 3 }, { queue = lab.client:queue("other", { keep = 60, dedup = 600 }) } }
    local handlers = { parent = parent_of(list), double = double, quiet = function() end }
    local ids, other = block(handlers, { attempts = 1 }), lab.client:queue("other")
    assert.same(
      { 0, { "all" }, { total = 3, done = 0, failed = 0 } },
      { parent().attempt, parent().steps, parent().children }
    )
    assert.same({ 1, "p" }, { lab.q:stats().blocked, lab.q:list("blocked")[1].id })
    assert.same({ { queue = "other", id = ids[1], state = "waiting" } }, (lab.q:children("p", { limit = 1 })))
    assert.same({ queue = "q", id = "p" }, other:get(ids[1]).parent)
    assert.equal("conflict", Lab.code(lab.q:promote("p")))
    assert.equal(4, burst(handlers, BOTH))
    assert.same({ { { 2, jobq.null, 6 } }, "done done done" }, { parent().result, states(lab.q, "p") })
    assert.same({ 6, {} }, { other:get(ids[3]).result, workflows.keys(lab) })
  end)

  it("goes on at once with an empty list, and when its children end before it is blocked", function()
    start()
    lab:worker("return args.n", { queues = { "other" } })
    burst({
      parent = function(_, job)
        local none, errors = job:await("none", {}, { partial = true })
        local ok, results = pcall(job.await, job, "all", children("echo", 3, { queue = "other" }))
        Lab.eventually(function()
          return parent().children.done == 3
        end)
        return ok and { none, errors, results }
      end,
    })
    assert.same({ {}, {}, { 1, 2, 3 } }, parent().result)
  end)

  it("works across partitions, with groups and a batch handler", function()
    assert(lab.q:configure({ partitions = 3 }))
    assert(lab.client:queue("other"):configure({ partitions = 4, ordered = true }))
    local list, expected, largest = {}, {}, 0
    for i = 1, 1300 do
      list[i] = { i % 2 == 0 and "double" or "batch", { n = i }, { queue = i % 2 == 0 and "other" or "q" } }
      list[i][3].group, expected[i] = i % 4 == 0 and i % 7 or nil, 2 * i
    end
    start({ group = "g" })
    local worker = workflows.worker(lab, { parent = parent_of(list), double = double }, BOTH)
    worker:handle_batch("batch", function(jobs)
      for _, job in ipairs(jobs) do
        job:resolve(double(job.args))
      end
      largest = math.max(largest, #jobs)
    end)
    assert.equal(1302, worker:run({ burst = true }))
    assert.same({ true, {} }, { largest > 1, workflows.keys(lab) })
    assert.same({ expected }, parent().result)
    local seen, cursor = {}, nil
    repeat
      local page
      page, cursor = assert(lab.q:children("p", { cursor = cursor, limit = 600 }))
      table.move(page, 1, #page, #seen + 1, seen)
    until not cursor
    assert.same({ 1300, "q", "other" }, { #seen, seen[1299].queue, seen[1300].queue })
  end)

  it("holds no slot of a limit, and passes its meta down the generations", function()
    assert(lab.q:configure({ concurrency = 1, group_concurrency = 1 }))
    lab.client:use(function(request)
      request.args.hooked = true
    end)
    start({ meta = { trace = "t", depth = 0 }, group = "g" })
    local options = { concurrency = 4 }
    burst({
      parent = function(args, job)
        local depth = job.meta.depth
        local child = { "parent", {}, { meta = { depth = depth + 1 }, group = "g" } }
        return depth == 3 and args.hooked and job.meta.trace or table.concat(job:await("down", { child, child }))
      end,
    }, options)
    assert.equal("tttttttt", parent().result)
  end)

  it("is dead when a child fails, once all have ended, and q:retry runs only the failed ones again", function()
    local broken, stepped = { [2] = true, [3] = true, [4] = true }, 0
    local handlers = { parent = parent_of(children("double", 5, { attempts = 1 })) }
    function handlers.double(args, job)
      job:step("first", function()
        stepped = stepped + 1
      end)
      return double(args) and not broken[args.n] and args.n, "no " .. args.n
    end
    start()
    burst(handlers)
    local ids = assert(lab.q:children("p"))
    local expected = "await 'all': 3 of 5 children failed; the first, %s of queue q, is dead: no 2"
    assert.same({ "dead", expected:format(ids[2].id) }, { parent().state, parent().error })
    assert.same({ "done dead dead dead done", 3 }, { states(lab.q, "p"), parent().children.failed })
    broken[2] = nil
    assert(lab.q:retry(ids[2].id))
    assert(lab.q:retry(ids[3].id))
    burst(handlers)
    assert(lab.q:retry("p"))
    burst(handlers)
    assert.matches("2 of 5 children failed.* no 3$", parent().error)
    broken = {}
    assert(lab.q:delete(ids[4].id))
    assert(lab.q:retry("p"))
    burst(handlers)
    assert.same({ { { 1, 2, 3, 4, 5 } }, { 1, 2, 4, 3, 1 }, 6 }, { parent().result, runs, stepped })
    assert.same({ { total = 5, done = 5, failed = 0 }, {} }, { parent().children, workflows.keys(lab) })
  end)

  it("hears of a child however it leaves, even where its queue has no worker", function()
    local other, list = lab.client:queue("other"), children("double", 7, { queue = "other" })
    list[1][3], list[2][3] = { queue = "other", delay = 600 }, { queue = "other", expires = 0.001 }
    list[3], list[4] = { "fail", {}, { queue = "trimmed" } }, { "unstorable", {}, { queue = "trimmed" } }
    list[7][3] = { queue = "destroyed" }
    local handlers = { parent = parent_of(list, { partial = true }) }
    function handlers.fail()
      return jobq.fatal("no")
    end
    function handlers.unstorable()
      return print
    end
    assert(lab.client:queue("trimmed"):configure({ max_dead = 1 }))
    local ids = block(handlers)
    assert.equal(1, other:purge("delayed"))
    assert(other:cancel(ids[5]))
    assert.equal(2, parent().children.failed)
    lab:redis("DEL", "jobq:{other}:jobDetails:" .. ids[6])
    assert(lab.client:queue("destroyed"):destroy())
    burst(handlers, { queues = { "trimmed" } })
    assert.equal(1, workflows.worker(lab, handlers):run({ max_jobs = 1 }))
    local results, errors = parent().result[1], parent().result[2]
    assert.matches("the result for its parent.*function", errors[4])
    assert.same({ "cancelled", "expired", "no", errors[4], "cancelled", "lost", "lost" }, errors)
    assert.same({ 7, jobq.null, {} }, { #results, results[1], workflows.keys(lab) })
  end)

  it("is woken by the purge of its children's group, though their queue has no worker", function()
    block({ parent = parent_of(children("job", 3, { queue = "other", group = "g" })) })
    assert.equal(3, lab.client:queue("other"):group("g"):purge())
    assert.same({ "waiting", 3 }, { parent().state, parent().children.failed })
  end)

  it("takes its descendants along when it is cancelled, purged, expired or destroyed", function()
    local ways = {
      cancel = function()
        assert(lab.q:cancel("p"))
      end,
      purge = function()
        assert.equal(1, lab.q:purge("blocked"))
      end,
      destroy = function()
        assert(lab.q:destroy())
      end,
      deadline = function()
        lab:redis("ZADD", "jobq:{q}:expiring", "XX", "1", "p")
        lab:redis("HSET", "jobq:{q}:meta", "due", "0")
        burst({})
      end,
    }
    local handlers = { parent = parent_of(children("middle", 2, { queue = "other" })) }
    handlers.middle = parent_of(children("leaf", 150, { queue = "leaves" }))
    for name, way in pairs(ways) do
      block(handlers, { deadline = 600 })
      burst(handlers, { queues = { "other" } })
      assert.same({ "blocked blocked", 300 }, { states(lab.q, "p"), lab.client:queue("leaves"):stats().waiting })
      way()
      assert.same({ 0, {} }, { lab.client:queue("leaves"):stats().waiting, workflows.keys(lab) }, name)
      assert.same({}, lab:keys("*jobDetails*"), name)
    end
  end)

  it("asks a running child to stop when it is cancelled", function()
    block({ parent = parent_of(children("job", 1, { queue = "other" })) })
    local body = [[note("start", 1) repeat jobq.sleep(0.01) until job:cancelled() note("stopped", 1)]]
    lab:worker(body, { queues = { "other" } })
    lab:await_notes("start")
    assert(lab.q:cancel("p"))
    lab:await_notes("stopped")
    assert.same({ "cancelled", "cancelled" }, { parent().state, states(lab.q, "p") })
  end)

  it("leaves nothing behind when its own details are lost", function()
    local handlers = { parent = parent_of(children("double", 2, { queue = "other" })), double = double }
    block(handlers)
    lab:redis("DEL", "jobq:{q}:jobDetails:p")
    burst(handlers, BOTH)
    assert.same({ 1, 0, {} }, { lab.q:stats().totals.lost, lab.q:stats().blocked, workflows.keys(lab) })
  end)

  it("keeps the head of its ordered group, which no descendant may join", function()
    assert(lab.q:configure({ ordered = true }))
    local handlers = { parent = parent_of({ { "middle", {}, { queue = "other" } } }), double = double }
    handlers.middle = parent_of({ { "double", { n = 1 } }, { "double", { n = 2 }, { queue = "q", group = "g" } } })
    block(handlers, { group = "g" })
    assert(lab.q:enqueue("double", { n = 3 }, { group = "g" }))
    assert.equal(0, burst(handlers))
    burst(handlers, BOTH)
    assert.matches("child 2: the ordered group 'g' is invalid", parent().error)
    assert.same({ [3] = 1 }, runs)
  end)

  it("is not held up by a full queue, even its own", function()
    assert(lab.q:configure({ max_waiting = 1 }))
    assert(lab.client:queue("other"):configure({ max_waiting = 2 }))
    local list = children("double", 5, { queue = "other" })
    list[6], list[7] = { "double", { n = 6 } }, { "double", { n = 7 } }
    local handlers = { double = double }
    function handlers.parent(_, job)
      lab.q:enqueue("double", { n = 8 }, { delay = 600 }) -- This fills the parent's queue for good.
      return job:await("all", list)
    end
    start({ attempts = 1 })
    local worker = workflows.worker(lab, handlers, BOTH)
    assert.equal(1, worker:run({ max_jobs = 1 }))
    assert.same({ "blocked", 5 }, { parent().state, lab.client:queue("other"):stats().waiting })
    assert.equal("queue_full", (Lab.code(lab.client:queue("other"):enqueue("double"))))
    worker:on("done", function(job)
      return job.id == "p" and worker:stop()
    end)
    assert(worker:run())
    assert.same({ { 2, 4, 6, 8, 10, 12, 14 }, { 1, 1, 1, 1, 1, 1, 1 } }, { parent().result, runs })
  end)

  it("enqueues each child once although its worker dies between two slices", function()
    local body = [[
      if job.name == "child" then note("child", args.n) return args.n end
      local list = {}
      for i = 1, 1000 do list[i] = { "child", { n = i }, { queue = "other" } } end
      note("resumed", #job:await("all", list))
    ]]
    local setup = [[
      local Partition = require("jobq.storage.partition")
      local slice, count = Partition.slice_about, 0
      function Partition.slice_about(...)
        count = count + 1
        return count == 2 and await("never") or slice(...)
      end
    ]]
    start()
    local first = lab:worker(body, { lease = 0.3, setup = setup })
    lab:worker(body, { queues = { "other" } })
    Lab.eventually(function()
      return (parent().children or {}).done == 400
    end)
    first:kill()
    lab:redis("DEL", (table.unpack or unpack)(lab:keys("*family*"))) -- It would expire by itself.
    lab:worker(body, { lease = 0.3 })
    assert.equal("done", assert(lab.q:wait("p", 60)).state)
    assert.same({ 1000, { "1000" } }, { #lab:notes("child"), lab:notes("resumed") })
  end)

  it("is dead on a bad list, which names the child, and enqueues none", function()
    local good = { "double", { n = 1 } }
    local cases = {
      ["child 2: option 'id' is invalid"] = { good, { "job", {}, { id = "x" } } },
      ["child 2: option 'dedup' is invalid"] = { good, { "job", {}, { dedup = false } } },
      ["child 1: option 'debounce' is invalid"] = { { "job", {}, { debounce = 1 } } },
      ["child 2: unknown job option 'dealy'"] = { good, { "job", {}, { dealy = 1 } } },
      ["child 2: option 'queue' must be"] = { good, { "job", {}, { queue = "a b" } } },
      ["child 2: args.f"] = { good, { "job", { f = print } } },
      ["child 2: must be a list"] = { good, nil, good },
      ["child 1: must be a list"] = { "job", {} },
      ["queue 'future' has format version 9"] = { good, { "job", {}, { queue = "future" } } },
      ["the children must be a list, got string"] = "job",
      ["100001 children are past the limit of 100,000 children"] = children("job", 100001),
    }
    lab:redis("HSET", "jobq:{future}:meta", "shape", "9 namespaced 1")
    for text, list in pairs(cases) do
      start({ attempts = 1 })
      assert.equal(1, burst({ parent = parent_of(list) }))
      assert.matches("await 'all': " .. text, parent().error, 1, true)
    end
    start()
    burst({ parent = parent_of({ good }, { partal = true }) })
    assert.matches("unknown option 'partal'", parent().error)
    assert.equal("not_found", Lab.code(lab.q:children("nobody")))
    assert.equal("invalid", Lab.code(lab.q:children("p", { cursor = "0:0" })))
    assert.same({}, lab.q:children("p"))
  end)

  it("is dead if a retry gives other children, or past a limit", function()
    start()
    burst({ parent = parent_of(children("job", 2)), job = jobq.fatal })
    assert(lab.q:retry("p"))
    burst({ parent = parent_of(children("job", 3)) })
    assert.matches("not those of an earlier run", parent().error)
    start()
    assert.equal(65, burst({ parent = parent_of({ { "parent" } }) }))
    assert.matches("limit of 32 generations$", parent().error)
    start()
    local function large()
      return ("x"):rep(15 * 2 ^ 20)
    end
    -- These children are slow, so a burst can end while the renewer is delivering the last one's message.
    local cause = Lab.eventually(function()
      burst({ parent = parent_of(children("job", 5)), job = large })
      return parent().error
    end)
    assert.matches("limit of 64 MiB", cause)
    assert(lab.q:purge("dead"))
    assert.same({}, workflows.keys(lab))
  end)

  it("keeps its queue from being partitioned anew", function()
    block({ parent = parent_of(children("job", 1, { queue = "other" })) })
    assert.equal("conflict", Lab.code(lab.q:configure({ partitions = 2 })))
  end)

  it("may be a foreign job, whose next push follows it up", function()
    local handlers = { q = parent_of(children("double", 1, { queue = "other" })), double = double }
    assert(lab.q:configure({ foreign = "bare" }))
    for _ = 1, 2 do
      lab:redis("RPUSH", "jobq:{q}:queue", "p")
      burst(handlers)
    end
    assert.same({ 1, 1 }, { lab.q:stats().blocked, lab.q:stats().waiting })
    burst(handlers, BOTH)
    assert.same({ { 2 }, 2, {} }, { runs, lab.q:stats().totals.done, workflows.keys(lab) })
  end)
end)
