local health = require("jobq.inspect.health")
local overview = require("jobq.cli.overview")
local warnings = require("jobq.web.warnings")

--- A worker as client:workers gives it, with a job for each flag.
local function worker(concurrency, running, ...)
  local jobs = {}
  for i, is_stuck in ipairs({ ... }) do
    jobs[i] = { id = "j" .. i, name = "job", age = 60 - i, stuck = is_stuck }
  end
  return { id = "w", queues = { "q" }, concurrency = concurrency, running = running, jobs = jobs, job = jobs[1] }
end

describe("a worker", function()
  for _, case in ipairs({
    { "is stuck when its only slot is past its timeout", true, worker(1, 1, true) },
    { "is stuck when all its slots are", true, worker(2, 2, true, true) },
    { "is stuck although it has a free slot, which it cannot use", true, worker(2, 1, true) },
    { "is stuck although another job is within its timeout", true, worker(2, 2, false, true) },
    { "is not stuck when its jobs are too short to show", false, worker(1, 1) },
  }) do
    it(case[1] .. ", in the command and the dashboard alike", function()
      local is_stuck, given = case[2], case[3]
      local _, rows = overview.worker_table({ given })
      assert.equal(is_stuck, health.is_stuck(given))
      assert.equal(is_stuck, rows[1][3] == "stuck")
      assert.equal(is_stuck, warnings.worker_badge(given).source:find("stuck") ~= nil)
    end)
  end
end)

describe("a queue's workers", function()
  it("are counted with those that are stuck", function()
    local stuck, well = worker(1, 1, true), worker(1, 0)
    assert.same({ 1, 2 }, { health.count_stuck({ stuck, well }, "q") })
    assert.same({ 0, 0 }, { health.count_stuck({ stuck }, "other") })
  end)
end)
