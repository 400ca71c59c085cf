-- A rolling deploy: processes of the release that wrote format 1, beside today's, on one queue.
local Lab = require("spec.support.lab")
local release = require("spec.support.release")

local NOTE_JOB = [[note("job", args.n)]]

-- That release leaves a lone worker's large claims out of `running`. This handler dies while that is so.
local DIE_WITH_UNINDEXED_CLAIMS = NOTE_JOB
  .. [[
  if args.n >= 500 and args.n % 100 == 0 then
    local redis = assert(require("socket").connect("127.0.0.1", URL:match("%d+$")))
    redis:send("HEXISTS jobq:{q}:meta unindexed\r\n")
    if redis:receive() == ":1" then
      note("dying", args.n)
      os.execute("kill -9 " .. core.pid())
    end
    redis:close()
  end
]]

describe("the release that wrote format 1", function()
  local lab, old = Lab.each(before_each, after_each), nil

  before_each(function()
    old = release.interpreter(lab, release.FORMAT_1)
  end)

  local function finish(process)
    assert.same({ "exit", 0 }, { process:wait() }, process:output())
  end

  --- Enqueues the jobs numbered from `first` to `last`, alone and in bulk, with and without options.
  local function produce(first, last, interpreter)
    local source = [[
      local q, jobs = jobq.new({ url = URL, timeout = 20 }):queue("q"), {}
      local OPTIONS = { { priority = 3 }, { delay = 0.05 }, { keep = 60 }, { expires = 600 }, { dedup = false } }
      for n = %d, %d do
        if n %% 10 == 0 then
          assert(q:enqueue("job", { n = n }, OPTIONS[n / 10 %% 6]))
        else
          jobs[#jobs + 1] = { "job", { n = n } }
        end
        if n %% 100 == 0 then
          assert(q:enqueue_many(jobs))
          jobs = {}
        end
      end
    ]]
    return lab:lua(source:format(first, last), interpreter)
  end

  --- How many different jobs ran, and the most runs that one had.
  local function count_runs()
    local runs, jobs, most = {}, 0, 0
    for _, n in ipairs(lab:notes("job")) do
      runs[n] = (runs[n] or 0) + 1
      jobs, most = jobs + (runs[n] == 1 and 1 or 0), math.max(most, runs[n])
    end
    return jobs, most
  end

  local function kill_old_worker_mid_batch()
    assert(lab.q:enqueue_many(Lab.numbered(3000)))
    local worker = lab:worker(DIE_WITH_UNINDEXED_CLAIMS, { interpreter = old, lease = 2 })
    assert.same({ "signal", 9 }, { worker:wait() })
    return tonumber(lab:notes("dying")[1])
  end

  local function assert_all_done(count)
    local stats = lab:await_stat("done", count)
    assert.same({ 0, 0, 0, 0 }, { stats.waiting, stats.delayed, stats.running, stats.dead })
    assert.same({ count, 0 }, { stats.totals.queued, stats.totals.lost })
    assert.same({}, lab:keys("*jobDetails*"))
  end

  for _, partitions in ipairs({ 1, 3 }) do
    it(
      ("shares %d partitions with today's producers and workers, and each job runs once"):format(partitions),
      function()
        assert(lab.q:configure({ partitions = partitions }))
        -- Neither worker gets past its first job until the other has one too.
        local body = [[if not began then began = true note("began", "") await("both") end ]] .. NOTE_JOB
        lab:worker(body, { interpreter = old, client = { timeout = 20 } })
        lab:worker(body, { client = { timeout = 20 } })
        local producers = { produce(1, 2000, old), produce(2001, 4000) }
        lab:await_notes("began", 2)
        lab:release("both")
        finish(producers[1])
        finish(producers[2])
        assert_all_done(4000)
        assert.same({ 4000, 1 }, { count_runs() })
      end
    )
  end

  it("has the jobs of a worker that was killed mid-batch recovered, with both releases at work", function()
    local fatal = kill_old_worker_mid_batch()
    assert.equal("running", lab.q:get(lab.q:id("job", { n = fatal })).state)
    local stats = lab.q:stats()
    assert.equal(3000, stats.waiting + stats.running + stats.totals.done)
    lab:worker(NOTE_JOB, { lease = 2 })
    lab:worker(NOTE_JOB, { lease = 2, interpreter = old })
    local producers = { produce(3001, 3500, old), produce(3501, 4000) }
    finish(producers[1])
    finish(producers[2])
    assert_all_done(4000)
    assert.same({ 4000, 2 }, { count_runs() })
  end)

  it("has them recovered by today's worker alone", function()
    kill_old_worker_mid_batch()
    lab:worker(NOTE_JOB, { lease = 2 })
    assert_all_done(3000)
    assert.same({ 3000, 2 }, { count_runs() })
  end)

  it("recovers the jobs of today's worker that was killed mid-batch", function()
    assert(lab.q:enqueue_many(Lab.numbered(3000)))
    lab:worker(NOTE_JOB .. " if args.n == 1500 then os.exit(1) end", { lease = 2 }):wait()
    lab:worker(NOTE_JOB, { lease = 2, interpreter = old })
    assert_all_done(3000)
    assert.same({ 3000, 2 }, { count_runs() })
  end)

  it("agrees on duplicates, retries, results and dead jobs", function()
    local id = assert(lab.q:enqueue("job", { n = 1 }, { attempts = 2, backoff = 0, keep = 600, dedup = 600 }))
    lab:drain(function()
      return nil, "first"
    end, { max_jobs = 1 })
    finish(lab:worker([[return nil, "attempt " .. job.attempt]], { interpreter = old, run = "{ burst = true }" }))
    assert.same({ "dead", "attempt 2" }, { lab.q:get(id).state, lab.q:get(id).error })
    assert(lab.q:retry(id))
    lab:drain(function()
      return { pages = 3 }
    end)
    local source = [[
      local q = jobq.new({ url = URL, timeout = 20 }):queue("q")
      note("again", q:enqueue("job", { n = 1 }))
      note("pages", q:get(%q).result.pages)
    ]]
    finish(lab:lua(source:format(id), old))
    assert.same({ "ran 1", "again " .. id .. " duplicate", "pages 3" }, lab:notes())
  end)
end)
