local StartMargin = require("jobq.worker.start_margin")

describe("the time that a worker asks for to start a job in", function()
  --- Fetches jobs one after another, each of which needs so long to start. Returns how many were too late.
  local function fetch(margin, count, needed)
    local late = 0
    for _ = 1, count do
      margin.clock = (margin.clock or 0) + 100
      late = late + (needed > margin.seconds and 1 or 0)
      margin:note(margin.clock + margin.seconds, margin.clock + needed)
    end
    return late
  end

  it("doubles once when a stopped worker finds all its jobs late", function()
    local margin = StartMargin.new()
    for n = 1, 100 do
      margin:note(10 + n / 1000, 14 + n / 1e6)
    end
    assert.equal(0.004, margin.seconds)
  end)

  it("grows until jobs that are always slow to start are in time, and then misses few", function()
    local margin = StartMargin.new()
    assert.equal(9, fetch(margin, 10, 1))
    assert.is_true(fetch(margin, 1000, 1) <= 30)
  end)

  it("is short again after a few jobs that start at once", function()
    local margin = StartMargin.new()
    fetch(margin, 20, 60)
    assert.equal(10, margin.seconds)
    assert.equal(0, fetch(margin, 8, 0.001))
    assert.is_true(margin.seconds < 0.05)
  end)
end)
