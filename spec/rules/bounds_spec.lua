-- Rule H: work is bounded, and grows no faster than the job. It counts calls and jobs; bench/rules.lua has the times.
local Lab = require("spec.support.lab")
local loader = require("spec.support.loader")
local supervised = require("jobq.worker.supervised")
local workflows = require("spec.support.workflows")

describe("Redis's work", function()
  local lab = Lab.each(before_each, after_each)

  local function count_commands()
    return tonumber(lab:redis("INFO", "stats"):match("total_commands_processed:(%d+)"))
  end

  it("takes about ten times the calls for ten times the awaits", function()
    local handlers, calls = { child = function() end }, {}
    function handlers.parent(args, job)
      for n = 1, args.awaits do
        job:await("await " .. n, { { "child" } })
      end
    end
    for i, awaits in ipairs({ 30, 300 }) do
      local before = loader.count_calls(lab.server)
      assert(lab.q:enqueue("parent", { awaits = awaits }))
      workflows.burst(lab, handlers)
      calls[i] = loader.count_calls(lab.server) - before
    end
    assert.equal(332, lab.q:stats().totals.done)
    assert.is_true(calls[2] <= 12 * calls[1], table.concat(calls, " "))
  end)

  it("for an ordered group that alternates between two batch handlers does not grow with their size", function()
    local commands = {}
    assert(lab.q:configure({ ordered = true }))
    for i, size in ipairs({ 1, 1000 }) do
      local jobs, worker = {}, workflows.worker(lab, {})
      for n = 1, 2000 do
        jobs[n] = { n % 2 == 0 and "even" or "odd", { n = n, size = size }, { group = "g" } }
      end
      assert(lab.q:enqueue_many(jobs))
      local before = count_commands()
      for _, name in ipairs({ "even", "odd" }) do
        worker:handle_batch(name, function() end, { size = size })
      end
      assert.equal(2000, worker:run({ burst = true }))
      commands[i] = count_commands() - before
    end
    assert.is_true(commands[2] <= 1.3 * commands[1], table.concat(commands, " "))
  end)

  it("for a worker of 10,000 slots that has died comes in slices, which keep the order", function()
    assert(lab.q:enqueue_many(Lab.numbered(10000)))
    local worker = lab:worker([[note("began", job.id) jobq.sleep(600)]], { concurrency = 10000, lease = 600 })
    lab:await_notes("began", 10000, 120)
    local ids = lab:notes("began") -- A worker that is held up hands jobs back, so this order is the one to keep.
    local plan = { config = lab.client._router.config, worker = lab.client:workers()[1].id }
    plan.queues = { { name = "q", partitions = 1 } }
    worker:kill()
    local before = loader.count_calls(lab.server)
    assert.equal(10000, (supervised.evict(plan)))
    assert.is_true(loader.count_calls(lab.server) - before >= 30)
    assert.same(ids, lab:redis("LRANGE", "jobq:{q}:queue", 0, -1))
  end)

  it("for replacing a job of many arguments does not read those", function()
    local args = {}
    for n = 1, 5000 do
      args["k" .. n] = n
    end
    assert(lab.q:enqueue("job", args, { id = "a", group = "g", priority = 2 }))
    lab:redis("CONFIG", "RESETSTAT")
    assert.equal("replaced", select(2, lab.q:enqueue("job", { n = 1 }, { id = "a", group = "g", replace = true })))
    assert.not_matches("cmdstat_hgetall", lab:redis("INFO", "commandstats"))
    assert.same({ { n = 1 }, "g", { "a" } }, { lab.q:get("a").args, lab.q:get("a").group, lab:drain() })
  end)

  it("for a job of more than 10,000 arguments is none", function()
    local args = {}
    for n = 1, 10001 do
      args["k" .. n] = n
    end
    local code, message = Lab.code(lab.q:enqueue("job", args))
    assert.same({ "too_big", "10,000 keys" }, { code, message:match("10,000 keys") })
    assert.equal("too_big", (Lab.code(lab.q:schedule("wide", { every = 60, name = "job", args = args }))))
    assert.same({}, lab:keys("*"))
    assert(lab.q:enqueue("job", { within = args }))
  end)
end)
