-- Redis 7.0 counts a TTL from the present, but judges expiry by the time at which a script began. If the clock goes
-- back in between, a key that the script has just written looks expired, and a second write makes it anew with no TTL.
local Lab = require("spec.support.lab")
local leftovers = require("spec.chaos.leftovers")

local FALL = [[
  local clock = setmetatable({ path = %q, milliseconds = 0 }, (require("spec.support.clock")))
  note("falls", "")
  while true do clock:step(-3600) end
]]

describe("a clock that goes back while scripts run", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  before_each(function()
    lab:lua(FALL:format(lab.clock.path))
    lab:await_notes("falls")
  end)

  --- A wake-up that no worker has taken has no TTL either, and is no leak.
  local function leaked()
    lab:redis("DEL", "jobq:{q}:wake")
    return leftovers({ lab.server })
  end

  it("leaves no receipt without a TTL", function()
    local jobs = Lab.numbered(500)
    for _ = 1, 200 do
      assert(lab.q:enqueue_many(jobs))
    end
    assert(lab.q:purge("waiting"))
    assert.same({}, leaked())
  end)

  it("leaves no key of a kept, tagged workflow in a limited group without one", function()
    assert(lab.q:configure({ rate = { 100000, 1 }, group_rate = { 100000, 1 } }))
    local options = { keep = 60, tags = { "tag" }, group = "group" }
    local worker = lab.client:worker({ queues = { "q" } }):handle("job", function(_, job)
      job:log("began")
      return job:step("only", os.time)
    end)
    assert(lab.q:enqueue_many(Lab.numbered(2000, options)))
    assert.equal(2000, worker:run({ max_jobs = 2000 }))
    assert.same({}, leaked())
  end)
end)
