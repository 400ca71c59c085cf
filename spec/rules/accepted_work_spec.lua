-- Rule B: accepted work is never refused.
local Lab = require("spec.support.lab")
local loader = require("spec.support.loader")
local workflows = require("spec.support.workflows")

local MIB = 1024 * 1024
local BUFFERS = 128 * 1024 -- Each slot of a worker can have a connection, which Redis counts too.

describe("accepted work", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  local function nothing() end

  local function awaiting(name, count, options)
    return function(_, job)
      job:await("children", workflows.children(name, count, options))
    end
  end

  local function used_memory()
    return tonumber(lab:redis("INFO", "memory"):match("used_memory:(%d+)"))
  end

  --- Redis 8 counts its Lua's memory too, with the garbage that has not been collected yet.
  local function data_memory()
    local info = lab:redis("INFO")
    local counts_lua = tonumber(info:match("redis_version:(%d+)")) >= 8
    return info:match("used_memory:(%d+)") - (counts_lua and info:match("used_memory_vm_total:(%d+)") or 0)
  end

  for _, concurrency in ipairs({ 1, 50 }) do
    it(("drains from a Redis that is full of parents, %d at once"):format(concurrency), function()
      local accepted, most = 0, 0
      assert(lab.q:stats()) -- This loads the scripts, which Redis 8 counts as several MiB.
      lab:redis("CONFIG", "SET", "maxmemory", used_memory() + 2 * MIB)
      while lab.q:enqueue("parent", { n = accepted }) do
        accepted = accepted + 1
      end
      local limit = data_memory()
      local worker = workflows.worker(lab, { parent = awaiting("child", 1) }, { concurrency = concurrency })
      worker:handle("child", function()
        most = math.max(most, data_memory())
      end)
      Lab.eventually(function()
        assert(worker:run({ burst = true }))
        lab.clock:step(2) -- A parent that finds too many trees under way is put off.
        return lab.q:stats().totals.done == 2 * accepted
      end, 120)
      assert.is_true(accepted > 1000, accepted)
      assert.is_true(most < limit + MIB + concurrency * BUFFERS, ("%d past the limit"):format(most - limit))
      assert.same({}, workflows.keys(lab))
    end)
  end

  it("begins 200 trees on a full Redis, and 200 more for each minute in which those do not end", function()
    assert(lab.q:enqueue_many(workflows.children("parent", 410)))
    assert(lab.client:queue("paused"):pause())
    lab:redis("CONFIG", "SET", "maxmemory", "1")
    local parents = workflows.worker(lab, { parent = awaiting("child", 1, { queue = "paused" }) })
    for _, expected in ipairs({ 200, 400, 410 }) do
      assert(parents:run({ burst = true }))
      assert.equal(expected, lab.q:stats().blocked)
      lab.clock:step(61)
    end
  end)

  it("stores steps and sleeps, and sends grandchildren, on a full Redis", function()
    assert(lab.q:enqueue("parent", {}, { id = "p", keep = 60 }))
    lab:redis("CONFIG", "SET", "maxmemory", "1")
    local handlers = { child = awaiting("grandchild", 3, { queue = "new" }), grandchild = nothing }
    function handlers.parent(_, job)
      job:step("first", nothing)
      job:sleep("nap", 0)
      job:await("children", workflows.children("child", 2))
    end
    workflows.burst(lab, handlers, { queues = { "q", "new" } })
    assert.equal("done", lab.q:get("p").state)
  end)

  it("passes two full queues that await each other", function()
    local web, gpu = lab.client:queue("web"), lab.client:queue("gpu")
    assert(web:configure({ max_waiting = 100 }) and gpu:configure({ max_waiting = 20 }))
    assert(web:enqueue_many(workflows.children("page", 100)))
    assert.equal("queue_full", (Lab.code(web:enqueue("page"))))
    local handlers = { page = awaiting("render", 2, { queue = gpu }), fetch = nothing }
    handlers.render = awaiting("fetch", 2, { queue = web })
    workflows.burst(lab, handlers, { queues = { "web", "gpu" } })
    assert.same({ 500, 200 }, { web:stats().totals.done, gpu:stats().totals.done })
  end)

  it("passes a group's limit too", function()
    assert(lab.q:configure({ group_max_waiting = 1 }) and lab.q:enqueue("parent"))
    workflows.burst(lab, { parent = awaiting("child", 5, { group = "g" }), child = nothing })
    assert.equal(6, lab.q:stats().totals.done)
  end)

  it("takes two runs of its parent, and calls in proportion, however far past max_waiting it is", function()
    assert(lab.client:queue("small"):configure({ max_waiting = 100 }))
    local calls = {}
    for i, count in ipairs({ 1000, 10000 }) do
      local before, runs = loader.count_calls(lab.server), 0
      assert(lab.q:enqueue("parent", { count = count }))
      local handlers = { child = nothing }
      function handlers.parent(_, job)
        runs = runs + 1
        job:await("children", workflows.children("child", count, { queue = "small" }))
      end
      workflows.burst(lab, handlers, { queues = { "q", "small" } })
      calls[i] = loader.count_calls(lab.server) - before
      assert.same({ 2, i }, { runs, lab.q:stats().totals.done })
    end
    assert.is_true(calls[2] <= 12 * calls[1], table.concat(calls, " "))
  end)

  it("includes a tick at max_waiting, unless the last one still waits", function()
    assert(lab.q:configure({ max_waiting = 1 }) and lab.q:enqueue("job", {}, { delay = 86400 }))
    assert(lab.q:schedule("tick", { every = 600, name = "tick" }))
    lab.clock:step(600)
    assert.matches("^schedule:tick:", lab:drain()[1])
    assert(lab.q:pause())
    for _ = 1, 3 do
      lab.clock:step(600)
      lab:drain()
    end
    local stats = lab.q:stats()
    assert.same({ 1, 2 }, { stats.waiting, stats.totals.duplicates })
  end)

  local PLACES = { ["no priority"] = {}, ["a priority"] = { priority = 3 }, ["a group"] = { group = "g" } }
  for name, options in pairs(PLACES) do
    it("resumes at the front, with " .. name, function()
      assert(lab.q:enqueue("parent", {}, options))
      local handlers, order = { parent = awaiting("child", 1, { queue = "other" }), child = nothing }, {}
      workflows.burst(lab, handlers)
      assert(lab.q:enqueue_many(Lab.numbered(500, options)))
      workflows.burst(lab, handlers, { queues = { "other" } })
      lab:drain(function(_, job)
        table.insert(order, job.name)
      end)
      assert.same({ "parent", 501 }, { order[1], #order })
    end)
  end
end)
