local Lab = require("spec.support.lab")
local Source = require("jobq.worker.source")
local Wakeup = require("jobq.worker.wakeup")
local WorkerQueue = require("jobq.worker.worker_queue")
local core = require("jobq.core")

describe("an idle worker's wake-up connection", function()
  local lab = Lab.each(before_each, after_each)

  it("listens from the first call on, and hears of a new job", function()
    local router = lab.client._router
    local partitions = lab.q._partitions
    local claims = core.claims(1, 1, 0, core.pack({}, "about"))
    local identity = { worker = "w", lease = 15, partitions = 1 }
    local source = Source.new(1, partitions.list[1], claims, identity, WorkerQueue.new(partitions, 1))
    source.node = router.config.node
    local wakeup = Wakeup.all(router, { source })[1]
    assert.is_true(wakeup:arm())
    assert(lab.q:enqueue("job"))
    wakeup:read(core.now() + 30)
    wakeup:close()
    assert.equal(math.huge, source.woken)
  end)
end)
