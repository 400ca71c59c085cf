local Lab = require("spec.support.lab")
local core = require("jobq.core")

describe("a queue's limits", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(count)
    return lab.q:enqueue_many(Lab.numbered(count))
  end

  it("keep four workers to the rate in every window, across a kill, and let them reach it", function()
    assert(lab.q:configure({ rate = { 20, 0.5 } }))
    local workers = {}
    for i = 1, 4 do
      workers[i] = lab:worker([[note("start", core.now())]], { lease = 1 })
    end
    lab:await_stat("workers", 4)
    local began = core.now()
    assert(fill(130))
    lab:await_notes("start", 50)
    workers[1]:kill()
    lab:await_stat("done", 130)
    local starts, gaps = {}, {}
    for i, time in ipairs(lab:notes("start")) do
      starts[i] = tonumber(time)
    end
    table.sort(starts)
    -- The killed worker may have finished a window's jobs, and not reported them.
    assert(#starts >= 130 and #starts <= 150, #starts)
    for i = 21, #starts do
      assert.is_true(starts[i] - began >= math.floor((i - 1) / 20) * 0.5, "start " .. i .. " is early")
      -- A busy machine can hold up each of the four workers between its fetch and its handler's first line.
      assert.is_true(i <= 24 or starts[i] - starts[i - 24] >= 0.5, "too many starts before start " .. i)
      gaps[#gaps + 1] = starts[i] - starts[i - 20]
    end
    table.sort(gaps)
    assert.near(0.5, gaps[math.floor(#gaps / 2)], 0.06)
  end)

  it("keep four workers to the concurrency, and take a dead worker's share back", function()
    assert(lab.q:configure({ concurrency = 2 }))
    local workers = {}
    for _ = 1, 4 do
      local worker =
        lab:worker([[note("at", 1, core.pid()) await("go") core.sleep(0.005) note("at", -1)]], { lease = 1 })
      workers[tostring(worker.pid)] = worker
    end
    lab:await_stat("workers", 4)
    assert(fill(100))
    workers[lab:await_notes("at", 2)[1]:match(" (%d+)")]:kill()
    assert.equal(2, #lab:notes("at"))
    lab:await_notes("at", 3)
    lab:release("go")
    lab:await_stat("done", 100)
    local running, most = 0, 0
    for i, change in ipairs(lab:notes("at")) do
      running = running + change:match("%S+") - (i == 3 and 1 or 0) -- the killed one never notes its end
      most = math.max(most, running)
    end
    assert.same({ 2, 0 }, { most, running })
  end)

  it("refuse new jobs past max_waiting, but not duplicates", function()
    assert(lab.q:configure({ max_waiting = 3 }))
    local _, _, code, _, statuses = fill(5)
    assert.same({ "queue_full", { "queued", "queued", "queued", false, false } }, { code, statuses })
    assert.equal("duplicate", select(2, lab.q:enqueue("job", { n = 1 })))
    assert.equal("queue_full", (Lab.code(lab.q:enqueue("job", { n = 4 }))))
    lab:drain(nil, { max_jobs = 1 })
    assert.equal("queued", select(2, lab.q:enqueue("job", { n = 4 })))
    assert(lab.q:configure({ max_waiting = false }))
    assert.equal("queued", select(2, lab.q:enqueue("job", { n = 5 })))
  end)

  it("give out nothing while paused, and wake workers on resume", function()
    assert.is_true(lab.q:pause())
    assert(fill(3))
    lab:worker("")
    assert.is_true(lab:await_stat("workers", 1).paused)
    assert.same({ {}, 3 }, { lab:drain(), lab.q:stats().waiting })
    assert.is_true(lab.q:resume())
    assert.is_false(lab:await_stat("done", 3).paused)
  end)
end)
