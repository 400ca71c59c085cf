local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local runtime = require("jobq.runtime")

describe("a runtime", function()
  local lab = Lab.each(before_each, after_each)

  it("gives a task's result or error, outside nginx", function()
    local current = runtime.current()
    assert.same({ true, 2 }, { current.wait(current.spawn(math.max, 1, 2)) })
    assert.same({ false, "no" }, { current.wait(current.spawn(error, "no", 0)) })
  end)

  it("runs tasks side by side and cancels one, in nginx", function()
    local ended = Nginx.start(lab):run([[
      local current, ended = require("jobq.runtime").current(), {}
      local function task(name, seconds) current.sleep(seconds) ended[#ended + 1] = name return name end
      local slow, cancelled = current.spawn(task, "slow", 0.2), current.spawn(task, "cancelled", 0.1)
      current.spawn(task, "fast", 0)
      current.cancel(cancelled)
      assert(select(2, current.wait(slow)) == "slow")
      return ended
    ]])
    assert.same({ "fast", "slow" }, ended)
  end)
end)
