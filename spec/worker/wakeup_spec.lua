local Lab = require("spec.support.lab")
local Wakeup = require("jobq.worker.wakeup")
local core = require("jobq.core")

describe("an idle worker's wake-up connection", function()
  local lab = Lab.each(before_each, after_each)

  it("listens from the first call on, and hears of a new job", function()
    local router = lab.client._router
    local source = { number = 1, partition = lab.q._partitions.list[1], node = router.config.node }
    source.identity, source.claims = { worker = "w" }, { swap_blocked = function() end }
    local wakeup = Wakeup.all(router, { source })[1]
    assert.is_true(wakeup:arm())
    assert(lab.q:enqueue("job"))
    wakeup:read(core.now() + 30)
    wakeup:close()
    assert.equal(math.huge, source.woken)
  end)
end)
