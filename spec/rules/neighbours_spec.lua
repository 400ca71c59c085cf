-- Rule D: no job pays for a neighbour.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local groups = require("spec.support.groups")
local jobq = require("jobq")
local work = require("spec.support.work")
local workflows = require("spec.support.workflows")

local KILL = [[require("jobq.process").kill(core.pid(), "KILL")]]
local ABORT = [[require("cqueues.signal").raise(6)]]
local LISTEN = [[worker:on("dead", function(job, message) note("dead", job.id, message) end)]]

describe("a job's neighbours", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  --- Keeps one worker running until a job is dead. Returns how many have ended.
  local function until_dead(body, options)
    local worker, crashes = lab:worker(body, options), 0
    Lab.eventually(function()
      if worker:ended() then
        worker, crashes = lab:worker(body, options), crashes + 1
      end
      return lab:notes("dead")[1], crashes .. " crashes"
    end, 120)
    return crashes
  end

  it("all run again together after one kill, beside a new job", function()
    assert(lab.q:enqueue_many(Lab.numbered(1000, { attempts = 1 })))
    local first = lab:worker([[note("first", job.id) jobq.sleep(600)]], { concurrency = 1000, lease = 1 })
    lab:await_notes("first", 1000)
    first:kill()
    assert(lab.q:enqueue("job", { new = true }))
    for _ = 1, 2 do -- No handler ends before all have started.
      lab:worker([[note("second", job.id) jobq.sleep(600)]], { concurrency = 1000 })
    end
    assert.equal(1001, #lab:await_notes("second", 1001))
    assert.equal(0, lab.q:stats().totals.retried)
  end)

  it("go on in workers that have a long job each", function()
    local body = [[note(job.name, job.id) jobq.sleep(job.name == "long" and 600 or 0)]]
    assert(lab.q:enqueue("short"))
    local third = lab:worker([[note("doomed", "") jobq.sleep(600)]], { concurrency = 100, lease = 1 })
    lab:await_notes("doomed")
    for n = 1, 2 do
      local own = lab.client:queue("own" .. n)
      assert(own:enqueue("long"))
      lab:worker(body, { concurrency = 100, queues = { own.name, "q" } })
    end
    lab:await_notes("long", 2)
    third:kill()
    lab:await_notes("short")
    assert(lab.q:enqueue_many(Lab.numbered(500)))
    lab:await_stat("done", 501)
  end)

  for name, way in pairs({
    ["os.exit"] = { "os.exit(3)", "made the worker exit" },
    ["os.exit that closes the state"] = { "os.exit(3, true)", "made the worker exit" },
    ["a fatal signal"] = { ABORT, "crashed the worker, by signal 6" },
  }) do
    for _, concurrency in ipairs({ 1, 200 }) do
      it(("are not charged when one ends its worker by %s, %d at once"):format(name, concurrency), function()
        assert(lab.q:enqueue_many(Lab.numbered(100, { attempts = 1 })))
        assert(lab.q:enqueue("poison", {}, { id = "p", attempts = 2 }))
        local body = ([[if job.name == "poison" then %s end jobq.sleep(%g)]]):format(way[1], concurrency / 400)
        local setup = [[require("cqueues") ]] .. LISTEN -- The lease is too long to wait for.
        assert.equal(2, until_dead(body, { concurrency = concurrency, lease = 600, setup = setup }))
        assert.same({ "p its handler " .. way[2] }, lab:notes("dead"))
        assert.equal(1, lab:await_stat("done", 100).dead)
      end)
    end
  end

  it("outlive one poison job after another", function()
    assert(lab.q:enqueue("long", {}, { id = "long", attempts = 1, priority = 1 }))
    assert(lab.q:enqueue_many(Lab.numbered(8, { attempts = 1 })))
    for _ = 1, 8 do
      lab:worker([[jobq.sleep(job.name == "long" and 600 or 0.01) os.exit(1)]], { concurrency = 2 }):wait()
    end
    assert.same({ 8, "waiting", 0 }, { lab.q:stats().dead, lab.q:get("long").state, lab.q:get("long").attempt })
  end)

  it("are not blamed, and neither is the job, for another process's signal", function()
    assert(lab.q:enqueue_many(Lab.numbered(2, { attempts = 1 })))
    local worker = lab:worker([[note("began", "") await("never")]], { concurrency = 2, lease = 0.5 })
    lab:await_notes("began")
    lab:shell("kill -ABRT " .. worker.pid)
    assert.same({ "signal", 6 }, { worker:wait() })
    lab:worker("")
    assert.equal(0, lab:await_stat("done", 2).dead)
  end)

  it("are told from the one that gets its worker killed, within about log2(n) crashes", function()
    assert(lab.q:enqueue_many(Lab.numbered(31, { attempts = 1 })))
    assert(lab.q:enqueue("poison", {}, { id = "p", attempts = 1 }))
    local body = ([[jobq.sleep(0.1) if job.name == "poison" then %s end jobq.sleep(0.1)]]):format(KILL)
    local crashes = until_dead(body, { concurrency = 32, lease = 0.5, setup = LISTEN })
    assert.is_true(crashes <= 5 + 3, crashes)
    assert.same({ "p the worker died, or lost its lease, while it ran this job" }, lab:notes("dead"))
    assert.equal(1, lab:await_stat("done", 31).dead)
  end)

  it("are told from it at the second kill of a serial worker", function()
    local jobs = Lab.numbered(300, { attempts = 1 })
    jobs[200] = { "poison", {}, { id = "p", attempts = 1 } }
    assert(lab.q:enqueue_many(jobs))
    local body = ([[if job.name == "poison" then %s end]]):format(KILL)
    assert.is_true(until_dead(body, { lease = 0.5, setup = LISTEN }) <= 2)
    assert.equal(1, lab:await_stat("done", 299).dead)
  end)

  it("are told from it in a batch", function()
    assert(lab.q:enqueue_many(Lab.numbered(20, { attempts = 1 })))
    local setup = LISTEN
      .. [[ worker:handle_batch("job", function(jobs)
        for _, job in ipairs(jobs) do if job.args.n == 13 then os.exit(1) end end
      end, { size = 20, wait = 0.2 })]]
    until_dead("", { concurrency = 4, setup = setup })
    assert.same({ 1, 13 }, { lab:await_stat("done", 19).dead, lab.q:list("dead")[1].args.n })
  end)

  it("lose their suspicion by a clean run", function()
    assert(lab.q:enqueue_many(Lab.numbered(2, { attempts = 1 })))
    for n = 1, 5 do
      local worker = lab:worker([[note("began", "") jobq.sleep(600)]], { concurrency = 2, lease = 0.5 })
      lab:await_notes("began", 2 * n)
      worker:kill()
      lab:worker([[return jobq.later(600)]], { run = "{ max_jobs = 2 }", concurrency = 2 }):wait()
      assert.equal(2, lab.q:promote_all())
    end
  end)

  it("go on when a handler blocks past its timeout under jobq work, which names that job", function()
    local app = [[
      local jobq = require("jobq")
      local worker = jobq.new():worker({ queues = { "q" } })
      worker:handle("job", function() jobq.sleep(0.2) end)
      worker:handle("block", function() jobq.sleep(0.05) os.execute("exec sleep 600") end)
      return worker:on("dead", function(job, message) print("event " .. job.id .. " " .. message) end)
    ]]
    Lab.write(lab.dir .. "/app.lua", app)
    assert(lab.q:enqueue("block", {}, { id = "stuck", timeout = 0.3, attempts = 1 }))
    assert(lab.q:enqueue_many(Lab.numbered(1000, { attempts = 1, timeout = 0.5 })))
    local supervisor = work.start(installed(lab), 1, "--concurrency", "200")
    assert.equal(1, lab:await_stat("done", 1000).dead)
    work.await_log(supervisor, "job stuck %(block%) of queue q is dead after attempt 1: timeout")
    assert.matches("event stuck timeout", Lab.read(supervisor.out))
  end)

  it("do not time out while another handler holds the process", function()
    assert(lab.q:enqueue_many(Lab.numbered(3, { timeout = 1, attempts = 1 })))
    assert(lab.q:enqueue("block"))
    lab:worker([[if job.name == "block" then core.sleep(1.5) else jobq.sleep(0.3) end]], { concurrency = 4 })
    assert.equal(0, lab:await_stat("done", 4).dead)
  end)

  describe("in a batch of an ordered group", function()
    local rows

    local function run(handler)
      local worker = workflows.worker(lab, {})
      rows = {}
      return assert(worker:handle_batch("job", handler, { size = 100 }):run({ burst = true }))
    end

    before_each(function()
      assert(lab.q:configure({ ordered = true }))
    end)

    it("are split from the one that makes the handler raise, at once and uncharged", function()
      assert(lab.q:enqueue_many(Lab.numbered(60, { group = "g", backoff = 600, attempts = 2 })))
      local function insert(jobs)
        for _, job in ipairs(jobs) do
          assert(job.args.n ~= 50, "a bad row")
        end
        for _, job in ipairs(jobs) do
          table.insert(rows, job.args.n .. "/" .. job.attempt)
        end
      end
      run(insert)
      assert.same({ 49, "1/1", "49/1", 1 }, { #rows, rows[1], rows[49], lab.q:stats().totals.retried })
      assert.equal(1, lab.q:promote_all())
      run(insert)
      assert.same({ 10, "51/1", "60/1", 1 }, { #rows, rows[1], rows[10], lab.q:stats().dead })
    end)

    it("keep their results after one that has ended", function()
      groups.fill(lab.q, "a1 a2 a3 a4 a5 a6 a7 a8 a9 a10")
      run(function(jobs)
        for _, job in ipairs(jobs) do
          if job.id == "a2" or job.id == "a5" then
            job:resolve(jobq.fatal("the view has no page"))
          else
            table.insert(rows, job.id)
          end
        end
      end)
      assert.equal("a1 a3 a4 a6 a7 a8 a9 a10", table.concat(rows, " "))
    end)
  end)
end)
