local Lab = require("spec.support.lab")
local eventually = Lab.eventually
local loader = require("spec.support.loader")
local read_settings = require("jobq.inspect.settings").read

local function keys_of(q)
  local keys = {}
  for i, schedule in ipairs(q:schedules() or {}) do
    keys[i] = schedule.key
  end
  return table.concat(keys, " ")
end

local function await_keys(q, keys)
  eventually(function()
    return keys_of(q) == keys, keys_of(q)
  end)
end

describe("worker:schedule", function()
  local lab = Lab.each(before_each, after_each)

  it("is checked at once, and registered only when the worker runs", function()
    local worker = lab.client:worker({ queues = { "q" } })
    assert.error_matches(function()
      worker:schedule("q", "bad", { cron = "61 * * * *", name = "job" })
    end, "cron")
    assert.error_matches(function()
      worker:schedule("no good", "key", { every = 1, name = "job" })
    end, "queue name")
    assert.equal(worker, worker:schedule("q", "a", { every = 3600, name = "job" }))
    worker:schedule(lab.client:queue("other"), "b", { cron = "@daily", name = "job" })
    assert.same({}, lab:keys("*"))
    assert(worker:run({ burst = true }))
    assert.same({ "a", "b" }, { keys_of(lab.q), keys_of(lab.client:queue("other")) })
  end)

  it("is registered once Redis answers, and removed by jobq unschedule", function()
    local setup = [[worker:schedule("q", "tick", { every = 0.1, name = "job" })]]
    lab:redis("CLIENT", "PAUSE", "700")
    lab:worker([[note("tick", job.id)]], { setup = setup, client = { timeout = 0.2 } })
    lab:await_notes("tick", 2)
    local command = ("%s bin/jobq --url %s unschedule q tick"):format(Lab.LUA, lab.server.url)
    assert.same({ "removed the schedule tick\n", 0 }, { lab:shell(command) })
    assert.equal("", keys_of(lab.q))
    assert.same({ "jobq: queue 'q' has no schedule 'tick'\n", 1 }, { lab:shell(command) })
  end)
end)

describe("when Redis comes back empty", function()
  local lab = Lab.each(before_each, after_each)

  --- Waits until the server's log of calls shows that a worker has looked twice more at what is registered.
  local function await_checks()
    lab:redis("CONFIG", "SET", "slowlog-log-slower-than", "0")
    lab:redis("CONFIG", "SET", "slowlog-max-len", "5000")
    lab:redis("SLOWLOG", "RESET")
    eventually(function()
      local count = 0
      for _, entry in ipairs(lab:redis("SLOWLOG", "GET", "5000")) do
        count = count + (loader.is_call(entry[4], "registered") and entry[4][4] == "jobq:{q}:meta" and 1 or 0)
      end
      return count >= 2
    end)
    lab:redis("CONFIG", "SET", "slowlog-log-slower-than", "10000")
  end

  it("a worker says so, and restores what its client registered and nobody removed", function()
    local worker = lab:worker([[note("tick", job.name)]], {
      setup = [[
        worker:schedule("q", "own", { every = 0.1, name = "own" })
        local q, other = client:queue("q"), client:queue("other")
        assert(q:schedule("removed", { every = 3600, name = "removed" }))
        assert(q:configure({ concurrency = 9, max_dead = 5, rate = { 1000, 2 }, partitions = 2 }))
        assert(other:schedule("elsewhere", { cron = "@daily", name = "job" }))]],
    })
    await_keys(lab.q, "own removed")
    assert(lab.q:unschedule("removed"))
    assert(lab.q:configure({ concurrency = 4, max_dead = false, max_waiting = 77 }))
    await_checks()
    lab:redis("FLUSHALL")
    local ticks = #lab:notes("tick")
    lab:await_notes("tick", ticks + 5)
    await_keys(lab.client:queue("other"), "elsewhere")
    assert.equal("own", keys_of(lab.q))
    assert.same({ concurrency = 4, rate = { n = 1000, per = 2 }, partitions = 2, paused = false }, read_settings(lab.q))
    assert.matches("error.*Redis has lost queue q", worker:output())
    eventually(function()
      return #lab.client:workers() == 1
    end, 10)
  end)

  it("a worker restores what needs a feature of format 2", function()
    lab:worker([[note("tick", job.group)]], {
      setup = [[
        local q = client:queue("q")
        assert(q:configure({ ordered = true, group_rate = { 100, 1 } }))
        assert(q:schedule("grouped", { every = 0.1, name = "job", opts = { group = "a", meta = { n = 1 } } }))
        assert(q:schedule("zoned", { cron = "@daily", tz = "Europe/Berlin", name = "job" }))]],
    })
    await_keys(lab.q, "grouped zoned")
    await_checks()
    lab:redis("FLUSHALL")
    await_keys(lab.q, "grouped zoned")
    local ticks = lab:await_notes("tick", #lab:notes("tick") + 3)
    assert.same({ "a", "Europe/Berlin" }, { ticks[#ticks], lab.q:schedules()[2].tz })
    local stored = read_settings(lab.q)
    assert.same({ true, { n = 100, per = 1 } }, { stored.ordered, stored.group_rate })
  end)

  it("a worker notices although a producer has made the queue again first", function()
    local setup = [[worker:schedule("q", "own", { every = 3600, name = "job" })]]
    local worker = lab:worker("", { setup = setup })
    await_keys(lab.q, "own")
    await_checks()
    worker:signal("STOP")
    lab:redis("FLUSHALL")
    assert(lab.q:enqueue("job"))
    worker:signal("CONT")
    await_keys(lab.q, "own")
    eventually(function()
      return worker:output():find("Redis has lost queue q")
    end)
  end)

  it("a worker in a long job lists itself with that job", function()
    assert(lab.q:enqueue("job", {}, { id = "long" }))
    lab:worker([[note("began", job.id) await("go")]])
    lab:await_notes("began")
    lab:redis("FLUSHALL")
    eventually(function()
      local listed = lab.client:workers()[1]
      return listed and listed.job and listed.job.id == "long"
    end)
  end)
end)
