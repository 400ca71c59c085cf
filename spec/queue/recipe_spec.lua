-- The faults of the three-key recipe, typed in literally (docs/guarantees.md).
local Lab = require("spec.support.lab")

local numbered = Lab.numbered

describe("unlike the recipe, jobq", function()
  local lab = Lab.each(before_each, after_each)

  it("trims just the finished jobs", function()
    local ids = assert(lab.q:enqueue_many(numbered(5)))
    assert.same({ ids[1] }, lab:drain(nil, { max_jobs = 1 }))
    assert.same({ ids[2], ids[3], ids[4], ids[5] }, lab:redis("LRANGE", "jobq:{q}:queue", 0, -1))
    assert.same({ ids[2], ids[3], ids[4], ids[5] }, lab:drain())
  end)

  it("runs 100 pipelined duplicates once", function()
    local jobs = {}
    for i = 1, 100 do
      jobs[i] = { "job", { n = 1 } }
    end
    local _, statuses = lab.q:enqueue_many(jobs)
    assert.equal("queued" .. ("duplicate"):rep(99), table.concat(statuses))
    assert.equal(1, #lab:drain())
  end)

  it("runs each of 10,000 jobs once on four workers, with its arguments, and leaves no details", function()
    local workers = {}
    for i = 1, 4 do
      workers[i] = lab:worker([[note("job", args.n)]])
    end
    lab:await_stat("workers", 4)
    local jobs = numbered(10000)
    for i = 1, 500 do -- while the workers are idle and quick to fetch
      assert(lab.q:enqueue(jobs[i][1], jobs[i][2]))
    end
    assert(lab.q:enqueue_many({ (table.unpack or unpack)(jobs, 501, 5000) }))
    assert(lab.q:enqueue_many({ (table.unpack or unpack)(jobs, 5001) }))
    local stats = lab:await_stat("done", 10000)
    for _, worker in ipairs(workers) do
      worker:signal("TERM")
      assert.same({ "exit", 0 }, { worker:wait() })
    end

    local seen, runs = {}, lab:notes("job")
    for _, n in ipairs(runs) do
      assert.is_nil(seen[n])
      seen[n] = true
    end
    assert.equal(10000, #runs)
    assert.same({ 0, 0, 0, 0 }, { stats.waiting, stats.running, stats.dead, stats.totals.lost })
    assert.same({}, lab:keys("*jobDetails*"))
    assert.same({}, lab:keys("*lease*"))
  end)

  it("never merges two requests whose marker expired behind a backlog", function()
    assert(lab.q:enqueue("job", { a = 1 }, { id = "k", dedup = 0.01 }))
    Lab.eventually(function()
      return lab:redis("EXISTS", "jobq:{q}:job:k") == 0
    end)
    assert.same({ "k", "duplicate" }, { lab.q:enqueue("job", { b = 2 }, { id = "k" }) })
    assert.same({ a = 1 }, lab.q:get("k").args)
    assert.equal(1, #lab:drain())
  end)

  it("buries a job that kills its worker, and it alone, among 100 good ones", function()
    local jobs = numbered(100)
    table.insert(jobs, 50, { "poison", {}, { id = "poison", attempts = 2 } })
    assert(lab.q:enqueue_many(jobs))
    local body = [[if job.name == "poison" then note("poison", job.attempt) os.exit(3) end]]
    local worker
    Lab.eventually(function()
      worker = (not worker or worker:ended()) and lab:worker(body, { lease = 0.5 }) or worker
      local stats = lab.q:stats()
      return stats.dead == 1 and stats.totals.done == 100
    end)
    assert.matches("its handler made the worker exit", lab.q:get("poison").error)
    assert.equal(1, lab.q:stats().totals.retried)
    assert.is_true(#lab:notes("poison") == 2 or #lab:notes("poison") == 3)
  end)
end)
