-- Why a job waits is stored with it, so an old error cannot be mistaken for the reason.
local Lab = require("spec.support.lab")
local backoff = require("jobq.inspect.backoff")
local jobq = require("jobq")

describe("a wait's reason", function()
  local lab = Lab.each(before_each, after_each)

  local function state_of(id)
    local record = assert(lab.q:get(id))
    return { record.state, record.reason }
  end

  it("is given by the options of an enqueue", function()
    assert(lab.q:enqueue("job", {}, { id = "now" }))
    assert(lab.q:enqueue("job", {}, { id = "delay", delay = 100 }))
    assert(lab.q:enqueue("job", {}, { id = "at", at = lab:now() + 100 }))
    assert(lab.q:enqueue("job", {}, { id = "debounce", debounce = 100 }))
    assert.same({ "waiting" }, state_of("now"))
    assert.same({ "delayed", "scheduled" }, state_of("delay"))
    assert.same({ "delayed", "scheduled" }, state_of("at"))
    assert.same({ "delayed", "debounce" }, state_of("debounce"))
  end)

  it("is that of the last run, whatever came before", function()
    local function fail()
      error("it failed")
    end
    local runs = {
      { "backoff", fail },
      {
        "later",
        function()
          return jobq.later(100)
        end,
      },
      { "backoff", fail },
      {
        "sleep",
        function(job)
          job:sleep("nap", 100)
        end,
      },
      {
        "children",
        function(job)
          job:sleep("nap", 100)
          job:await("one", { { "child", {}, { queue = "elsewhere" } } })
        end,
      },
    }
    local id = assert(lab.q:enqueue("job", {}, { attempts = 9, backoff = 100 }))
    for _, run in ipairs(runs) do
      lab.q:promote(id)
      lab:drain(function(_, job)
        return run[2](job)
      end)
      assert.same({ run[1] == "children" and "blocked" or "delayed", run[1] }, state_of(id))
      assert.equal(run[1] == "backoff" and 1 or 0, #assert(backoff.groups(lab.q)))
    end
  end)

  it("is no longer a backoff once the job has other arguments", function()
    assert(lab.q:enqueue("job", { v = 1 }, { id = "k", backoff = 100 }))
    lab:drain(error)
    assert(lab.q:enqueue("job", { v = 2 }, { id = "k", replace = true }))
    assert.not_equal("backoff", lab.q:get("k").reason)
  end)

  it("is `unhandled` where a worker lacks the handler", function()
    local id = assert(lab.q:enqueue("unknown"))
    assert(lab.client:worker({ queues = { "q" } }):handle("job", print):run({ burst = true }))
    assert.same({ "delayed", "unhandled" }, state_of(id))
  end)
end)
