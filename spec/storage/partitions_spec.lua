-- Partitions need no cluster. Those on one are in spec/system/cluster_spec.lua.
local Lab = require("spec.support.lab")
local tour = require("spec.support.tour")

local numbered = Lab.numbered

describe("a partitioned queue", function()
  local lab = Lab.each(before_each, after_each)

  local function stranger(options)
    return lab:connect(options):queue("q")
  end

  it("has the whole API", function()
    assert(lab.q:configure({ partitions = 12 }))
    tour(lab:connect(), "q")
  end)

  it("spreads jobs by id, and every first call of a new client learns how", function()
    assert(lab.q:configure({ partitions = 4 }))
    local ids = assert(lab.q:enqueue_many(numbered(400)))
    local lists = lab:keys("*:queue")
    assert.equal(4, #lists)
    for _, list in ipairs(lists) do
      assert.is_true(lab:redis("LLEN", list) > 50)
    end
    for n = 1, 8 do
      assert.same({ ids[n], "duplicate" }, { stranger():enqueue("job", { n = n }) })
      assert.equal(n, stranger():get(ids[n]).args.n)
      assert.is_true(stranger():cancel(ids[n]))
    end
    assert.equal(392, stranger():stats().waiting)
    assert.equal(392, #stranger():list("waiting", { limit = 1000 }))
    assert.equal(
      ("queued"):rep(8) .. ("duplicate"):rep(392),
      table.concat((select(2, stranger():enqueue_many(numbered(400)))))
    )
    assert.equal(400, stranger():purge("waiting"))
  end)

  it("changes its count under running clients and workers, with its settings", function()
    local producer, done = stranger(), 0
    lab:worker([[note("job", job.id)]])
    assert(lab.q:configure({ max_waiting = 5000 }))
    for _, count in ipairs({ 1, 6, 3, 8, 1 }) do
      assert(lab.q:configure({ partitions = count }))
      assert(producer:enqueue_many(numbered(60, { dedup = false })))
      done = done + 60
      lab:await_notes("job", done)
      lab:await_stat("running", 0)
      local metas = lab:keys("*:meta")
      assert.equal(count, #metas)
      for _, meta in ipairs(metas) do
        assert.equal("max_waiting=5000 revision=1", lab:redis("HGET", meta, "settings"))
      end
    end
    assert.equal(done, #lab:notes("job"))
  end)

  it("leaves no lasting key of a partition that it no longer has", function()
    assert(lab.q:configure({ partitions = 2 }) and lab.q:enqueue_many(numbered(20, { dedup = 0, group = "g" })))
    assert(lab.q:enqueue_many(numbered(20, { dedup = false })))
    lab:drain()
    assert(lab.q:configure({ partitions = 1 }))
    for _, key in ipairs(lab:keys("jobq:{q#*")) do
      assert.is_true(lab:redis("PTTL", key) ~= -1, key)
    end
  end)

  it("keeps its count, and goes on working, while any partition has a job", function()
    assert(lab.q:configure({ partitions = 4 }))
    for n = 1, 8 do
      local id = assert(lab.q:enqueue("job", { n = n }, { delay = n % 2 * 600 }))
      assert.equal("conflict", (Lab.code(lab.q:configure({ partitions = 2 }))))
      assert(lab.q:cancel(id))
    end
    assert(stranger():enqueue_many(numbered(40)))
    assert.equal(40, #lab:drain())
    assert.equal(4, #lab:keys("*:meta"))
  end)

  it("strands no job of a producer that races with the changes", function()
    assert(lab.q:configure({ partitions = 2 }))
    lab:worker([[note("job", job.id)]])
    local producer = lab:lua([[
      local q = jobq.new({ url = URL, timeout = 20 }):queue("q")
      local n = 0
      while n < 200 or not os.rename(DIR .. "/enough", DIR .. "/enough") do
        n = n + 1
        note("sent", (assert(q:enqueue("job", { n = n }))))
        core.sleep(n % 20 == 0 and 0.1 or 0.003) -- The pauses let the queue empty, which a change needs.
      end
    ]])
    lab:await_notes("sent")
    local changes = 0
    Lab.eventually(function()
      local count = changes % 4 + 3
      local changed, _, code = lab.q:configure({ partitions = count })
      assert.is_true(changed or code == "conflict")
      if changed then
        changes = changes + 1
        assert.equal("1 namespaced " .. count, lab:redis("HGET", "jobq:{q}:meta", "shape"))
      end
      if changes == 10 then
        lab:release("enough")
      end
      return producer:ended(), changes .. " changes were accepted"
    end, 60)
    assert.same({ "exit", 0 }, { producer:wait() }, producer:output())
    local sent = lab:notes("sent")
    local ran = lab:await_notes("job", #sent)
    table.sort(sent)
    table.sort(ran)
    assert.same(sent, ran)
  end)

  for _, cut_at in ipairs({ "close_partition", "copy_schema" }) do
    it("strands no job when the change is cut short at its first " .. cut_at, function()
      assert(lab.q:configure({ partitions = 4 }))
      local stale, changer = stranger(), stranger({ timeout = 0.3 })
      assert(stale:stats())
      local router, cut = changer._partitions.router, false
      local begin = router.begin
      function router.begin(self, request)
        assert(not cut, "the process has died")
        cut = request.entry == cut_at
        return begin(self, request, require("jobq.core").now() + 20)
      end
      assert.has_error(function()
        changer:configure({ partitions = 7 })
      end)
      lab:redis("HSET", "jobq:{q}:meta", "settings", "revision=1") -- The freeze runs out.
      for n = 1, 40 do
        assert(stale:enqueue("job", { n = n }))
      end
      assert.equal(40, #lab:drain())
      assert.equal(
        cut_at == "close_partition" and "1 namespaced 4" or "1 namespaced 7",
        lab:redis("HGET", "jobq:{q}:meta", "shape")
      )
    end)
  end

  it("divides its limits among the partitions", function()
    assert(lab.q:configure({ partitions = 4, max_waiting = 10 }))
    local accepted = 0
    for n = 1, 100 do
      accepted = accepted + (lab.q:enqueue("job", { n = n }) and 1 or 0)
    end
    assert.equal(10, accepted)
    assert(lab.q:configure({ max_waiting = false, rate = { 6, 3600 }, max_dead = 5 }))
    assert(lab.q:purge("waiting"))
    assert(lab.q:enqueue_many(numbered(100, { attempts = 1 })))
    assert.equal(6, #lab:drain())
    assert(lab.q:configure({ rate = false }))
    assert.equal(94, #lab:drain(function()
      return nil, "no good"
    end))
    assert.equal(5, lab.q:stats().dead)
  end)

  it("runs no more jobs at once than `concurrency`", function()
    assert(lab.q:configure({ partitions = 2, concurrency = 3 }))
    assert(lab.q:enqueue_many(numbered(30)))
    for _ = 1, 5 do
      lab:worker([[note("start", job.id) await("gate")]])
    end
    lab:await_stat("workers", 5)
    lab:await_notes("start", 3)
    assert.equal(3, lab.q:stats().running)
    lab:release("gate")
    lab:await_stat("done", 30)
  end)

  it("refuses what cannot be divided", function()
    local indivisible = { { concurrency = 3 }, { rate = { 3, 1 } }, { max_waiting = 3 }, { foreign = "bare" } }
    for _, settings in ipairs(indivisible) do
      settings.partitions = 4
      assert.equal("invalid", (Lab.code(lab.q:configure(settings))))
    end
    local plain = lab:connect({ layout = "plain" }):queue("plain")
    assert.equal("invalid", (Lab.code(plain:configure({ partitions = 2 }))))
  end)
end)
