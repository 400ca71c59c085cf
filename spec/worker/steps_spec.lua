-- job:step, job:sleep and job:stopping.
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local loader = require("spec.support.loader")
local merged = require("spec.support.merged")
local workflows = require("spec.support.workflows")

describe("a step", function()
  local lab = Lab.each(before_each, after_each)

  local function run(handler, options)
    assert(lab.q:enqueue("job", {}, merged({ id = "a", keep = 60, backoff = 0 }, options)))
    workflows.burst(lab, { job = handler })
    return assert(lab.q:get("a"))
  end

  local function error_of(handler)
    local job = run(handler)
    assert.same({ "dead", 1 }, { job.state, job.attempt })
    assert(lab.q:delete("a"))
    return job.error
  end

  local function nothing() end

  it("runs until it has succeeded once, and gives the same value in every run", function()
    local calls, seen = {}, {}
    local values = { { 1, { x = 2.5 } }, false, "", jobq.null, setmetatable({ a = 1 }, { __index = { b = 2 } }) }
    local job = run(function(_, job)
      seen[job.attempt] = {}
      for i = 1, 6 do
        seen[job.attempt][i] = job:step("s" .. i, function()
          calls[i] = (calls[i] or 0) + 1
          return values[i]
        end)
      end
      assert(seen[job.attempt][5].b == nil and job.attempt == 3)
    end)
    assert.same({ "done", { "s1", "s2", "s3", "s4", "s5", "s6" } }, { job.state, job.steps })
    assert.same({ { 1, 1, 1, 1, 1, 1 }, values, values }, { calls, seen[1], seen[3] })
    assert.same({}, workflows.keys(lab))
  end)

  it("stores nothing when it fails, in any way that a handler can", function()
    local ways = {
      function()
        error("raised")
      end,
      function()
        return nil, "returned"
      end,
      function()
        return jobq.retry("asked", 0)
      end,
      function()
        return jobq.later(0)
      end,
      function()
        return jobq.fatal("fatal")
      end,
    }
    local job = run(function(_, job)
      job:step("only", table.remove(ways, 1))
    end, { attempts = 9 })
    assert.same({ "dead", "fatal", 4, 0 }, { job.state, job.error, job.attempt, #ways })
    assert.is_nil(job.steps)
  end)

  it("is kept by a dead job for q:retry, and goes with the record", function()
    local charges = 0
    local function handler(_, job)
      job:step("charge", function()
        charges = charges + 1
      end)
      return jobq.fatal("no")
    end
    assert.same({ "charge" }, run(handler).steps)
    assert(lab.q:retry("a"))
    workflows.burst(lab, { job = handler })
    assert.same({ 1, 1 }, { charges, #workflows.keys(lab) })
    assert(lab.q:forget("a"))
    run(handler) -- This copy starts afresh, and its death replaces the other's record.
    assert.same({ 2, 1 }, { charges, #lab:keys("*memory*") })
    assert(lab.q:purge("dead"))
    assert.same({}, lab:keys("*memory*"))
  end)

  it("leaves nothing behind a job that has no record", function()
    assert(lab.q:enqueue("job"))
    lab:drain(function(_, job)
      job:step("one", nothing)
    end)
    assert(lab.q:enqueue("job", { n = 2 }, { backoff = 0 }))
    lab:drain(function(_, job) -- The second run's code has no step.
      return job.attempt > 1 or job:step("one", nothing), "failed"
    end)
    assert.same({ 2, {} }, { assert(lab.q:stats()).totals.done, lab:keys("*mem*") })
  end)

  it("is fatal on bad input, and names the key", function()
    local cases = {
      ["step 7: the key must be a string.* got number"] = { 7, nothing },
      ["step '': the key must be a string"] = { "", nothing },
      ["step 'k': the second argument must be a function, got string"] = { "k", "fn" },
      ["step 'k': its value%.f .*function"] = {
        "k",
        function()
          return { f = print }
        end,
      },
      ["step 'first': the key was used before.* number the keys"] = { "first", nothing },
    }
    for pattern, case in pairs(cases) do
      assert.matches(
        pattern,
        error_of(function(_, job)
          job:step("first", nothing)
          pcall(job.step, job, case[1], case[2])
        end)
      )
    end
    assert.matches(
      "sleep 'k': the time must be a number",
      error_of(function(_, job)
        job:sleep("k", "1")
      end)
    )
    local runs = 0
    assert.matches(
      "step 'k': an earlier run used this key for job:sleep",
      error_of(function(_, job)
        runs = runs + 1
        return runs == 1 and job:sleep("k", 0) or job:step("k", nothing)
      end)
    )
  end)

  it("is limited in number and in bytes", function()
    local dead = run(function(_, job)
      for i = 1, 10001 do
        job:step("s" .. i, nothing)
        if i % 4000 == 0 then
          job:sleep("z" .. i, 0)
        end
      end
    end)
    assert.matches("step 's9999': .* limit of 10,000 steps", dead.error)
    assert.same({ 10000, "s1", "z4000", "s9998" }, { #dead.steps, dead.steps[1], dead.steps[4001], dead.steps[10000] })
    assert(lab.q:delete("a"))
    assert.matches(
      "step 's5': .* limit of 64 MiB",
      error_of(function(_, job)
        for i = 1, 5 do
          job:step("s" .. i, function()
            return ("x"):rep(15 * 2 ^ 20)
          end)
        end
      end)
    )
  end)

  it("takes one round trip, and a replay reads in pages", function()
    local function calls()
      return loader.count_calls(lab.server)
    end
    local counts = {}
    run(function(_, job)
      job:step("load the scripts", nothing)
      job:sleep("and that for a replay", 0)
      local before = calls()
      for i = 1, 1500 do
        job:step("s" .. i, nothing)
      end
      counts[#counts + 1] = calls() - before
      job:sleep("replay", 0)
    end)
    assert.is_true(counts[1] >= 1500 and counts[1] < 1700 and counts[2] < 100, table.concat(counts, " "))
  end)

  it("sleeps once and uses no attempt, whatever the handler catches", function()
    local after = 0
    local function handler(_, job)
      local slept, problem = pcall(job.sleep, job, "nap", 600)
      assert.is_true(slept or tostring(problem) == "jobq: the run ends as suspended")
      pcall(job.step, job, "after", function()
        after = after + 1
      end)
      return "result"
    end
    local job = run(handler, { attempts = 1, expires = 60 })
    assert.same({ "delayed", 0, 0, { "nap" } }, { job.state, job.attempt, after, job.steps })
    assert.near(lab:now() + 600, job.run_at, 60)
    assert(lab.q:promote("a"))
    workflows.burst(lab, { job = handler })
    assert.same({ "result", 1, 0 }, { lab.q:get("a").result, after, lab.q:stats().totals.retried })
  end)

  it("hands the job back at the next new step once the worker is stopping", function()
    local done = {}
    local function handler(_, job, worker)
      for i = 1, 3 do
        job:step("s" .. i, function()
          done[#done + 1] = i .. " " .. tostring(job:stopping())
          worker:stop()
          assert(job:stopping())
        end)
      end
    end
    assert(lab.q:enqueue("job", {}, { id = "a", attempts = 1 }))
    lab:drain(handler)
    assert.same({ "waiting", 0 }, { lab.q:get("a").state, lab.q:get("a").attempt })
    lab:drain(handler)
    lab:drain(handler)
    assert.same({ { "1 false", "2 false", "3 false" }, 1, "" }, { done, lab.q:stats().totals.done, lab:logged() })
  end)

  it("makes its job count as running for deduplication", function()
    local seen = {}
    local function handler(args, job)
      local first = job:step("first", function()
        return args.v
      end)
      job:sleep("nap", args.v == 1 and 600 or 0)
      seen[#seen + 1] = first .. args.v
      assert(args.v ~= 1)
    end
    local function enqueue(v)
      return select(2, lab.q:enqueue("job", { v = v }, { id = "a", replace = true, attempts = 2, backoff = 0 }))
    end
    enqueue(1)
    workflows.burst(lab, { job = handler })
    assert.same({ "queued", "replaced", 0 }, { enqueue(2), enqueue(3), workflows.burst(lab, { job = handler }) })
    assert(lab.q:promote("a"))
    workflows.burst(lab, { job = handler })
    assert.same({ { "11", "11", "33" }, 0 }, { seen, lab.q:stats().totals.superseded })
  end)

  it("lets a follow-up go on when its sleeping job is lost", function()
    assert(lab.q:enqueue("job", {}, { id = "a", dedup = 0 }))
    lab:drain(function(_, job)
      job:sleep("nap", 600)
    end)
    assert(lab.q:enqueue("job", {}, { id = "a", dedup = 0 }))
    assert(lab.q:promote("a"))
    lab:redis("DEL", "jobq:{q}:jobDetails:a")
    assert.same({ { "a" }, {} }, { lab:drain(), workflows.keys(lab) })
  end)

  it("keeps the head of an ordered group while it sleeps", function()
    assert(lab.q:configure({ ordered = true }))
    assert(lab.q:enqueue_many({ { "job", {}, { id = "a", group = "g" } }, { "job", {}, { id = "b", group = "g" } } }))
    local function handler(_, job)
      return job.id == "a" and job:sleep("nap", 600)
    end
    assert.same({ "a" }, lab:drain(handler))
    assert(lab.q:promote("a"))
    assert.same({ "a", "b" }, lab:drain(handler))
  end)

  it("cannot be stored by a worker that has lost its lease, and survives a crash", function()
    local body = [[
      job:step("one", function() note("one", core.pid()) end)
      note("two", job:step("two", function() note("in", "two") await("gate " .. core.pid()) return core.pid() end))
    ]]
    assert(lab.q:enqueue("job", {}, { id = "a", keep = 60 }))
    local frozen = lab:worker(body, { lease = 0.3 })
    local pid = lab:await_notes("one")[1]
    lab:await_notes("in")
    frozen:signal("STOP")
    local second = lab:worker(body, { lease = 0.3 })
    lab:await_notes("in", 2)
    lab:release("gate " .. pid)
    frozen:signal("CONT")
    frozen:signal("TERM")
    frozen:wait()
    assert.same({ "one" }, lab.q:get("a").steps)
    lab:release("gate " .. second.pid)
    assert.equal("done", assert(lab.q:wait("a", 30)).state)
    assert.same({ { pid }, { tostring(second.pid) } }, { lab:notes("one"), lab:notes("two") })
  end)

  it("is refused in a batch handler and after the run", function()
    local kept
    assert(lab.q:enqueue("job", {}, { id = "a", attempts = 1 }))
    local worker = workflows.worker(lab, {}):handle_batch("job", function(jobs)
      kept = jobs[1]
      kept:step("one", nothing)
    end)
    assert(worker:run({ burst = true }))
    assert.matches("is for a handler of single jobs", lab.q:get("a").error)
    assert.error_matches(function()
      kept:sleep("nap", 1)
    end, "while that runs")
  end)
end)
