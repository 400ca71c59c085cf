local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")

for _, concurrency in ipairs({ 1, 4 }) do
  describe("a batch handler, at concurrency " .. concurrency .. ",", function()
    local lab = Lab.each(before_each, after_each)

    local function fill(count, options)
      return assert(lab.q:enqueue_many(Lab.numbered(count, options)))
    end

    --- Returns a worker, and the sizes of the batches that it has run.
    local function batching(options, handler)
      local sizes, worker = {}, lab.client:worker({ queues = { "q" }, concurrency = concurrency })
      worker:handle_batch("job", function(jobs)
        sizes[#sizes + 1] = #jobs
        if handler then
          return handler(jobs, worker)
        end
      end, options)
      return worker, sizes
    end

    it("gets full batches in fetch order, and a partial one at the end of a burst", function()
      fill(7200)
      local last, sum, descents = 0, 0, 0
      local worker, sizes = batching({ size = 2500, wait = 600 }, function(jobs)
        for _, job in ipairs(jobs) do
          last, sum, descents = job.args.n, sum + job.args.n, descents + (job.args.n < last and 1 or 0)
        end
      end)
      assert.same({ 7200, 2500, 3600 * 7201 }, { worker:run({ burst = true }), sizes[1], sum })
      -- A worker that is held up hands its last jobs back. Those are fetched again after the ones that were on their
      -- way, and a later batch can start without them.
      assert(descents <= 4, descents)
      assert(sizes[2] <= 2500 and #sizes <= 6, table.concat(sizes, " "))
      assert.equal(7200, lab.q:stats().totals.done)
    end)

    it("waits for more, runs other names meanwhile, and starts when the wait is over", function()
      fill(3)
      assert(lab.q:enqueue("single"))
      local began, order = core.now(), {}
      local worker, sizes = batching({ wait = 1.5 }, function(_, worker)
        order[#order + 1] = core.now() - began >= 1.4 and "batch"
        worker:stop()
      end)
      worker:handle("single", function()
        order[#order + 1] = "single"
        assert(lab.q:enqueue("job", { n = 4 }))
      end)
      worker:run()
      assert.same({ { "single", "batch" }, { 4 } }, { order, sizes })
    end)

    it("does not get a job that was cancelled while its batch gathered", function()
      local ids = fill(2)
      local setup = [[worker:handle_batch("job", function(jobs)
        for _, job in ipairs(jobs) do note("job", job.args.n) end
      end, { size = 3, wait = 600 })]]
      lab:worker([[note("single", "")]], { concurrency = concurrency, setup = setup })
      lab:await_stat("running", 2)
      assert(lab.q:cancel(ids[1]))
      assert(lab.q:enqueue("single")) -- The sync that fetches it tells the worker of the cancel.
      lab:await_notes("single")
      assert(lab.q:enqueue("job", { n = 3 }))
      lab:await_stat("done", 3)
      assert.same({ { "2", "3" }, 1 }, { lab:notes("job"), lab:await_stat("running", 0).totals.cancelled })
    end)

    it("runs a partial batch at once on a stop", function()
      fill(3)
      assert(lab.q:enqueue("stop"))
      local worker, sizes = batching({ wait = 600 })
      worker:handle("stop", function()
        worker:stop()
      end)
      assert.same({ 4, { 3 }, 4 }, { worker:run(), sizes, lab.q:stats().totals.done })
    end)

    it(
      "gives resolved jobs their own outcome and the others the handler's, inside middleware that wraps it once",
      function()
        local ids, wrapped, events = fill(5, { keep = 60, backoff = 100 }), {}, {}
        local worker = batching({ size = 5, wait = 600 }, function(jobs)
          jobs[1]:resolve("own")
          jobs[2]:resolve(nil, "failed")
          jobs[3]:resolve(jobq.fatal("bad"))
          jobs[4]:resolve(jobq.later(100))
          return "shared"
        end)
        worker:use(function(job, run)
          wrapped[#wrapped + 1] = { job.name, job.queue, #job.jobs }
          return run()
        end)
        worker:on("done", function(job, result)
          events[job.args.n] = result
        end)
        worker:run({ burst = true })
        local found = {}
        for i, id in ipairs(ids) do
          local job = lab.q:get(id)
          found[i] = { job.state, job.result or job.error }
        end
        local expected =
          { { "done", "own" }, { "delayed", "failed" }, { "dead", "bad" }, { "delayed" }, { "done", "shared" } }
        assert.same({ expected, { { "job", "q", 5 } }, { "own", [5] = "shared" } }, { found, wrapped, events })
      end
    )

    for name, fail in pairs({
      raises = error,
      ["is fatal"] = jobq.fatal,
      ["times out"] = function()
        jobq.sleep(600)
      end,
    }) do
      it("that " .. name .. " for one job of 100 kills only that one", function()
        local ids = fill(100, { attempts = 1, timeout = 1 })
        batching({ wait = 600 }, function(jobs)
          for _, job in ipairs(jobs) do
            if job.args.n == 37 then
              return fail("bad row")
            end
          end
        end):run({ burst = true })
        assert.same({ "dead", 1, 99 }, { lab.q:get(ids[37]).state, lab.q:stats().dead, lab.q:stats().totals.done })
      end)
    end

    for name, settings in pairs({ concurrency = { concurrency = 7 }, rate = { rate = { 7, 0.1 } }, backlog = {} }) do
      it("runs smaller batches if its size is more than the queue's " .. name, function()
        assert(lab.q:configure(settings))
        fill(20)
        local worker, sizes = batching({ size = 50, wait = 0.2 })
        assert.equal(20, worker:run({ max_jobs = 20 }))
        assert.is_true(math.max((table.unpack or unpack)(sizes)) <= (next(settings) and 7 or 20))
        assert.is_true(#sizes < 20)
      end)
    end

    it("gets about 16 MiB at most", function()
      for i = 1, 10 do
        assert(lab.q:enqueue("job", { n = i, blob = ("x"):rep(3 * 1024 * 1024) }))
      end
      local worker, sizes = batching({ wait = 600 })
      worker:run({ max_jobs = 10 })
      assert.same({ 6, 4 }, sizes)
    end)

    it("names a bad size or wait, and a resolve outside a batch", function()
      assert.error_matches(function()
        batching({ size = 10001 })
      end, "option 'size' must be a whole number from 1 to 10000")
      assert.error_matches(function()
        batching({ wait = -1 })
      end, "option 'wait' must be a number of seconds")
      local id = lab.q:enqueue("single", {}, { attempts = 1 })
      batching()
        :handle("single", function(_, job)
          job:resolve()
        end)
        :run({ burst = true })
      assert.matches("job:resolve is for the jobs of a batch handler", lab.q:get(id).error)
    end)
  end)
end

describe("a batch that is too late for its queue's rate", function()
  local lab = Lab.each(before_each, after_each)

  it("does not make the later jobs count against that rate for long", function()
    assert(lab.q:configure({ rate = { 30, 1 } }))
    lab:lua([[
      local worker = jobq.new({ url = URL }):worker({ queues = { "q" } })
      worker:handle("slow", function() core.sleep(0.3) end)
      worker:handle_batch("job", function() end, { size = 100, wait = 0.05 }):run()
    ]])
    assert(lab.q:enqueue("job", { first = true }))
    lab:await_stat("done", 1)
    local jobs = Lab.numbered(14)
    jobs[15] = { "slow" }
    assert(lab.q:enqueue_many(jobs))
    lab:await_stat("done", 16)
    assert(lab.q:enqueue("job", { last = true }))
    lab:await_stat("done", 17)
    local start_by = tonumber(lab:redis("LINDEX", "jobq:{q}:rate", "0")) or 0
    assert.is_true(start_by / 1e6 < lab:now() + 2)
  end)
end)
