local Lab = require("spec.support.lab")
local testing = require("jobq.testing")

describe("a job with no handler", function()
  local lab = Lab.each(before_each, after_each)
  local MESSAGE = "no handler for the job name 'new'"

  local function run_old_code()
    return assert(lab.client:worker({ queues = { "q" } }):run({ burst = true }))
  end

  --- Runs it as if it had first found no handler that long ago, and returns its record and its pause.
  local function run_after(id, seconds)
    lab:redis("HSET", "jobq:{q}:jobDetails:" .. id, "jobq:unhandled", ("%.0f"):format((lab:now() - seconds) * 1e6))
    assert(lab.q:promote(id))
    local before = lab:now()
    run_old_code()
    local job = assert(lab.q:get(id))
    return job, job.run_at - before
  end

  it("is put off uncharged, and runs once there is one", function()
    local id = assert(lab.q:enqueue("new", {}, { attempts = 1, keep = 60 }))
    run_old_code()
    local job = lab.q:get(id)
    assert.same({ 0, MESSAGE, 0 }, { job.attempt, job.error, lab.q:stats().totals.retried })
    assert.is_number(job.unhandled_since)
    assert.matches("put off.*" .. MESSAGE, lab:logged())
    lab:worker([[note("attempt", job.attempt)]])
    job = assert(lab.q:wait(id, 20))
    assert.same({ "1" }, lab:notes("attempt"))
    assert.same({}, { job.error, job.unhandled_since })
  end)

  it("waits longer each time, and is dead after 24 hours", function()
    local id = assert(lab.q:enqueue("new", {}))
    run_old_code()
    for seconds, least in pairs({ [20] = 11, [3600] = 60, [86000] = 60 }) do
      local job, pause = run_after(id, seconds)
      assert.same({ "delayed", 0 }, { job.state, job.attempt })
      assert.is_true(pause >= least and pause < least + 20, pause)
    end
    local job = run_after(id, 86400)
    assert.same({ "dead", MESSAGE }, { job.state, job.error })
    assert(lab.q:retry(id))
    run_old_code()
    assert.not_equal("dead", lab.q:get(id).state)
  end)

  it("is pointed out by doctor and show until it has run", function()
    local function jobq(words)
      return (lab:shell(("%s bin/jobq --url %s %s"):format(Lab.LUA, lab.server.url, words)))
    end
    assert(lab.q:enqueue("new", {}, { id = "x" }))
    run_old_code()
    run_after("x", 3600)
    lab:worker("")
    lab:await_stat("workers", 1)
    assert.matches("warn +queue +q +" .. MESSAGE, jobq("doctor"))
    assert.matches("held_up +No worker has a handler for its name. It uses no attempts", jobq("show q x"))
    assert(lab.q:cancel("x"))
    assert.not_matches("no handler", jobq("doctor"))
  end)

  it("is a failure to testing.call", function()
    assert.same({ nil, MESSAGE, "failed" }, { testing.call(lab.client:worker({ queues = { "q" } }), "new") })
  end)
end)
