-- Schedules that an app declares with worker:schedule, when a deploy renames or removes one.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")

local DAY = 86400

describe("a schedule of an app", function()
  local lab, installed = Lab.each_with_clock(before_each, after_each), Cli.installer(teardown)

  --- Runs a release that declares these keys, after a minute has passed. Returns the keys that have ticked.
  local function run_release(keys, queue)
    local ticked, worker = {}, lab.client:worker({ queues = { queue or "q" } })
    worker:handle("tick", function(args)
      ticked[#ticked + 1] = args.key
    end)
    for _, key in ipairs(keys) do
      worker:schedule("q", key, { every = 60, name = "tick", args = { key = key } })
    end
    lab.clock:step(60)
    assert(worker:run({ burst = true }))
    table.sort(ticked)
    return ticked
  end

  it("waits while no live worker declares it, and goes after a week", function()
    assert(lab.q:schedule("users", { every = 60, name = "tick", args = { key = "users" } }))
    run_release({ "old" })
    assert.same({ "old", "users" }, run_release({ "old" }))
    assert.same({ "users" }, run_release({ "new" }))
    assert.same({ "new", "users" }, run_release({ "new" }))
    assert.matches("old +every 60s +no worker declares it", installed(lab):ok({ "schedules" }))
    lab.clock:step(6 * DAY)
    assert.same({ { "new", "users" }, 3 }, { run_release({ "new" }), #lab.q:schedules() })
    lab.clock:step(DAY)
    assert.same({ { "new", "users" }, 2 }, { run_release({ "new" }), #lab.q:schedules() })
    assert.same({}, lab:keys("*:schedule:old"))
  end)

  it("ticks once for all that it has missed, after a rollback", function()
    run_release({ "old" })
    assert.same({ {}, {} }, { run_release({}), run_release({}) })
    assert.is_true(lab.q:schedules()[1].held)
    assert.same({ "old" }, run_release({ "old" }))
    assert.is_nil(lab.q:schedules()[1].held)
  end)

  it("ticks for other workers while the one that declares it is busy", function()
    assert(lab.q:enqueue("slow"))
    local setup = [[worker:schedule("q", "key", { every = 0.1, name = "tick" })]]
    lab:worker([[if job.name == "slow" then note("began", "") await("never") end]], { setup = setup })
    lab:await_notes("began")
    assert(lab.q:enqueue("job"))
    lab:worker([[note("ran", job.name)]])
    lab.clock:step(4)
    assert.equal("tick", lab:await_notes("ran", 5)[5])
  end)

  it("ticks on a queue that its worker does not serve", function()
    local setup = [[worker:schedule("q", "key", { every = 0.1, name = "tick" })]]
    local declaring = lab:worker("", { queues = { "other" }, setup = setup })
    lab:worker([[note("ran", job.name)]])
    lab:await_notes("ran", 3)
    declaring:kill()
    lab.clock:step(5)
    Lab.eventually(function()
      return lab.q:schedules()[1].held
    end)
    assert.matches("no live worker declares the schedule 'key'", (select(2, installed(lab):run({ "doctor" }))))
  end)
end)
