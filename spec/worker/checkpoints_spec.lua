local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")
local workflows = require("spec.support.workflows")

local function drain(lab, handlers, options)
  return assert(testing.drain(workflows.worker(lab, handlers, options)))
end

local function summary(job)
  local parts = {}
  for i, entry in ipairs(job.checkpoints or {}) do
    parts[i] = ("%s %s %s"):format(entry.key, entry.kind, entry.state)
  end
  return table.concat(parts, ", ")
end

describe("a step's own policy", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  local function count_calls(job_options, step_options)
    local calls, id = 0, assert(lab.q:enqueue("job", {}, job_options))
    drain(lab, {
      job = function(_, job)
        job:step("charge", function()
          calls = calls + 1
          error("declined")
        end, step_options)
      end,
    })
    assert.equal("charge step failed", summary(lab.q:get(id)))
    return calls
  end

  it("gives it more attempts than its job, or fewer, or the default", function()
    assert.equal(7, count_calls({ id = "more", attempts = 1 }, { attempts = 7 }))
    assert.equal(1, count_calls({ id = "fewer", attempts = 9 }, { attempts = 1 }))
    assert.equal(3, count_calls({ id = "default", attempts = 9 }, { attempts = 3 }))
    assert.equal(4, count_calls({ id = "inherited", attempts = 4 }, { backoff = 0 }))
  end)

  it("gives it its own backoff, and leaves the job's to other failures", function()
    local is_in_step = true
    assert(lab.q:enqueue("job", {}, { id = "j", backoff = 1000, attempts = 2 }))
    local function pause()
      lab:drain(function(_, job)
        assert(is_in_step, "outside")
        job:step("charge", error, { attempts = 9, backoff = 100, backoff_max = 150 })
      end)
      local job = lab.q:get("j")
      local seconds, message = job.run_at - lab:now(), lab.q:explain("j")[1].message
      assert(lab.q:promote("j"))
      return seconds, message
    end
    local first, message = pause()
    assert.near(112, first, 14)
    assert.matches("failed in the step 'charge'", message)
    assert.near(150, (pause()), 2)
    is_in_step = false
    assert.near(1125, (pause()), 127)
  end)

  it(
    "governs the calls within it, and a failure that middleware wraps, but nothing after one that is caught",
    function()
      local runs = {}
      local function fail(job)
        runs[job.name] = (runs[job.name] or 0) + 1
        error("declined")
      end
      local handlers = {}
      function handlers.nested(_, job)
        job:step("outer", function()
          job:undo("u", { "undo" })
          job:step("first", os.time)
          job:step("second", function()
            fail(job)
          end)
        end, { attempts = 2 })
      end
      function handlers.wrapped(_, job)
        return nil,
          "in the order: " .. select(
            2,
            pcall(job.step, job, "charge", function()
              fail(job)
            end, { attempts = 2 })
          )
      end
      function handlers.caught(_, job)
        pcall(job.step, job, "optional", function()
          error("skipped")
        end, { attempts = 1 })
        fail(job)
      end
      for name in pairs(handlers) do
        assert(lab.q:enqueue(name, {}, { attempts = 5 }))
      end
      handlers.undo = function() end
      drain(lab, handlers)
      assert.same({ nested = 2, wrapped = 2, caught = 5 }, runs)
    end
  )

  it("governs a crash in it", function()
    assert(lab.q:enqueue("job", {}, { id = "j", attempts = 9 }))
    local body =
      [[job:step("charge", function() require("jobq.process").kill(core.pid(), "KILL") end, { attempts = 1 })]]
    lab:worker(body, { lease = 1 }):wait()
    Lab.eventually(function()
      lab.clock:step(2)
      assert.same({}, lab:drain())
      return lab.q:get("j").state == "dead"
    end)
    assert.equal("charge step failed", summary(lab.q:get("j")))
  end)

  for _, concurrency in ipairs({ 1, 3 }) do
    it(("has a timeout in place of the job's, at a concurrency of %d"):format(concurrency), function()
      assert(lab.q:enqueue("short", {}, { id = "short", attempts = 1 }))
      assert(lab.q:enqueue("long", {}, { id = "long", attempts = 1, timeout = 0.5 }))
      local function wait(seconds)
        for _ = 1, seconds * 100 do
          jobq.sleep(0.01)
        end
      end
      drain(lab, {
        short = function(_, job)
          job:step("slow", function()
            wait(60)
          end, { timeout = 0.05 })
        end,
        long = function(_, job)
          job:step("slow", function()
            wait(0.8)
          end, { timeout = math.huge })
          wait(60)
        end,
      }, { concurrency = concurrency })
      local short, long = lab.q:get("short"), lab.q:get("long")
      assert.same({ "timeout: still running after 0.05 s", "slow step failed" }, { short.error, summary(short) })
      assert.same({ "timeout: still running after 0.5 s", "slow step done" }, { long.error, summary(long) })
    end)
  end

  it("keeps the traceback of an error, and gives a pcall the raised value", function()
    local raised, caught = {}, nil
    local function deep_inside()
      error("broken")
    end
    assert(lab.q:enqueue("job", {}, { id = "j", attempts = 1 }))
    lab:drain(function(_, job)
      caught = select(
        2,
        pcall(job.step, job, "first", function()
          error(raised)
        end, { timeout = 60 })
      )
      job:step("second", function()
        deep_inside()
      end, { timeout = 60 })
    end)
    assert.equal(raised, caught)
    assert.matches("deep_inside", lab.q:get("j").traceback)
    assert.equal("second step failed", summary(lab.q:get("j")))
  end)

  it("is refused if it is bad, as an unknown option is in every call", function()
    for expected, call in pairs({
      ["step 'k': unknown option 'retries'"] = { "step", print, { retries = 1 } },
      ["step 'k': option 'attempts' must be a whole number"] = { "step", print, { attempts = 0 } },
      ["step 'k': option 'timeout' must be a number"] = { "step", print, { timeout = "5" } },
      ["sleep 'k': unknown option 'timeout'"] = { "sleep", 1, { timeout = 1 } },
      ["await 'k': unknown option 'timeout'"] = { "await", {}, { timeout = 1 } },
    }) do
      local id = assert(lab.q:enqueue("job", {}, { dedup = false }))
      lab:drain(function(_, job)
        job[call[1]](job, "k", call[2], call[3])
      end)
      assert.matches(expected, lab.q:get(id).error, 1, true)
    end
  end)
end)

describe("named children", function()
  local lab = Lab.each(before_each, after_each)

  local function echo(args, job)
    return args.fails and jobq.fatal("no " .. args.n) or { n = args.n, parent = job.parent }
  end

  local function run(children, options, in_replay)
    local results, errors
    local id = assert(lab.q:enqueue("parent", {}, { dedup = false, keep = 60 }))
    drain(lab, {
      ["*"] = echo,
      parent = function(_, job)
        local given = children
        children = in_replay or children
        results, errors = job:await("all", given, options)
      end,
    })
    return lab.q:get(id), results, errors
  end

  it("give their results and errors by name, and know their parent", function()
    local children = { label = { "a", { n = 1 } }, invoice = { "b", { n = 2, fails = true } } }
    local job, results, errors = run(children, { partial = true })
    local expected = { label = { n = 1, parent = { queue = "q", id = job.id } }, invoice = jobq.null }
    assert.same({ expected, { invoice = "no 2" } }, { results, errors })
    assert.same(expected, lab.q:checkpoint(job.id, "all"))
    assert.matches("the first, 'invoice' or child:%x+:1 of queue q, is dead: no 2", run(children).error)
  end)

  it("can be many", function()
    local children = {}
    for n = 1, 1200 do
      children["child " .. n] = { "a", { n = n } }
    end
    local job, results = run(children)
    assert.same({ 1, 1200 }, { results["child 1"].n, lab.q:checkpoint(job.id, "all")["child 1200"].n })
  end)

  it("are named in a refusal, and cannot be mixed with a list", function()
    assert.matches("child 'b': the job name must be a string", run({ a = { "a" }, b = {} }).error)
    assert.matches("must be a list, or all have names", run({ { "a" }, b = { "b" } }).error)
  end)

  it("make a replay fatal that would get other jobs' results", function()
    for expected, lists in pairs({
      ["an earlier run had no child 'b'"] = { { a = { "a" } }, { a = { "a" }, b = { "b" } } },
      ["an earlier run had no child 'a'"] = { { { "a" } }, { a = { "a" } } },
      ["an earlier run had no child 1"] = { { a = { "a" } }, { { "a" } } },
      ["child 'a' was the job 'a' in an earlier run"] = { { a = { "a" } }, { a = { "b" } } },
      ["child 2 was the job 'b' in an earlier run"] = { { { "a" }, { "b" } }, { { "a" }, { "c" }, { "b" } } },
    }) do
      assert.equal(
        ("await 'all': %s; to await other children, use a new key"):format(expected),
        run(lists[1], nil, lists[2]).error
      )
    end
    local _, results = run({ a = { "a", { n = 1 } }, b = { "b", { n = 2 } } }, nil, { b = { "b" } })
    assert.equal(2, results.b.n)
  end)
end)

describe("a record's checkpoints", function()
  local lab = Lab.each(before_each, after_each)

  it("have each call's kind, state and end, and q:checkpoint has its value", function()
    local function flow(_, job)
      job:step("value", function()
        return { 1.5, false }
      end)
      job:step("none", function() end)
      job:sleep("nap", 600)
      job:await("kids", { { "kid", {}, { queue = "other" } } })
    end
    local began = lab:now()
    assert(lab.q:enqueue("flow", {}, { id = "j", keep = 60 }))
    workflows.burst(lab, { flow = flow })
    assert.equal("value step done, none step done, nap sleep waiting", summary(lab.q:get("j")))
    assert(lab.q:promote("j"))
    workflows.burst(lab, { flow = flow })
    assert.matches("nap sleep done, kids await waiting$", summary(lab.q:get("j")))
    assert.equal("conflict", (Lab.code(lab.q:checkpoint("j", "kids"))))
    drain(lab, { flow = flow, kid = tostring }, { queues = { "q", "other" } })
    for _, entry in ipairs(lab.q:get("j").checkpoints) do
      assert.same({ "done", true }, { entry.state, entry.ended_at >= began and entry.ended_at <= lab:now() })
    end
    assert.same({ { 1.5, false }, jobq.null }, { lab.q:checkpoint("j", "value"), lab.q:checkpoint("j", "none") })
    assert.same(
      { "not_found", "not_found" },
      { Lab.code(lab.q:checkpoint("j", "x")), (Lab.code(lab.q:checkpoint("x", "x"))) }
    )
  end)

  it("show the step that is under way, also while it keeps the worker's thread", function()
    lab:worker([[job:step("first", function() end) job:step("slow", function() await("go") end) await("end")]])
    assert(lab.q:enqueue("job", {}, { id = "j" }))
    for _, expected in ipairs({ "running", "done" }) do
      Lab.eventually(function()
        local found = summary(lab.q:get("j"))
        return found == "first step done, slow step " .. expected, found
      end)
      lab:release("go")
    end
  end)

  it("forget a step's failure when the job is retried or goes on", function()
    assert(lab.q:enqueue("job", {}, { id = "j", attempts = 1, keep = 60 }))
    lab:drain(function(_, job)
      job:step("charge", error)
    end)
    assert.same({ "charge step failed", nil }, { summary(lab.q:get("j")), lab.q:get("j").steps })
    assert(lab.q:retry("j"))
    assert.is_nil(lab.q:get("j").checkpoints)
    lab:drain(function(_, job)
      pcall(job.step, job, "charge", error)
      job:step("other", function() end)
      error("outside")
    end)
    assert.equal("other step done", summary(lab.q:get("j")))
  end)
end)

describe("jobq.outcome", function()
  local lab = Lab.each(before_each, after_each)

  it("tells middleware what a handler has done, with or without pcall", function()
    local told = {}
    local worker = lab.client:worker({ queues = { "q" } }):use(function(job, run)
      local values = { pcall(run) }
      told[job.name] = jobq.outcome(values[1], values[2], values[3])
      if values[1] then
        assert.equal(told[job.name], (jobq.outcome(values[2], values[3])))
      end
      return jobq.fatal("enough")
    end)
    local expected = {}
    for name, handler in pairs({
      ["done 1"] = function() end,
      ["done 2"] = function()
        return true
      end,
      ["failed 1"] = error,
      ["failed 2"] = function()
        return nil, "no"
      end,
      ["fatal"] = function()
        return jobq.fatal("no")
      end,
      ["later"] = function()
        return jobq.later(1)
      end,
      ["throttled"] = function()
        return jobq.throttle(1)
      end,
      ["suspended 1"] = function(_, job)
        job:sleep("nap", 600)
      end,
      ["suspended 2"] = function(_, job)
        job:receive("wait", "never")
      end,
    }) do
      worker:handle(name, name == "failed 1" and function()
        handler("no")
      end or handler)
      assert(lab.q:enqueue(name))
      expected[name] = name:match("%a+")
    end
    assert(worker:run({ burst = true }))
    assert.same(expected, told)
    assert.same({ "failed", "no" }, { jobq.outcome(nil, "no") })
  end)
end)
