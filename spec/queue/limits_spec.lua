local Lab = require("spec.support.lab")

describe("a queue's limits", function()
  local lab = Lab.each(before_each, after_each)

  local function fill(count)
    return lab.q:enqueue_many(Lab.numbered(count))
  end

  it("keep four workers to the rate in every window, across a kill, and let them reach it", function()
    assert(lab.q:configure({ rate = { 20, 0.5 } }))
    local workers, fetched, seen = {}, {}, {}
    for i = 1, 4 do
      workers[i] = lab:worker([[note("job", job.id)]], { lease = 1 })
    end
    lab:await_stat("workers", 4)
    assert(fill(130))
    -- Redis keeps the times of the last 20 fetches.
    Lab.eventually(function()
      for _, time in ipairs(lab:redis("LRANGE", "jobq:{q}:rate", 0, -1)) do
        fetched[#fetched + 1], seen[time] = not seen[time] and tonumber(time) or nil, true
      end
      local done = lab.q:stats().totals.done
      if done >= 50 then
        workers[1]:kill()
      end
      return done == 130
    end, 60)
    table.sort(fetched)
    local gaps = {}
    for i = 21, #fetched do
      gaps[#gaps + 1] = (fetched[i] - fetched[i - 20]) / 1e6
    end
    table.sort(gaps)
    assert.is_true(#fetched >= 100 and gaps[1] >= 0.5)
    assert.is_true(gaps[math.floor(#gaps / 2)] <= 0.5 / 0.9)
    assert.is_true((fetched[#fetched] - fetched[1]) / 1e6 >= 2.5 and #lab:notes("job") <= 131)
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
