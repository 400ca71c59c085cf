-- Every kind of wait, as release 2822724 stored it. The fixture's first lines say what each queue has.
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local leftovers = require("spec.chaos.leftovers")

local QUEUES = { "q", "ordered", "flows", "parts", "small", "crashed", "batches" }
local FAR_AWAY = {
  q = { "delay", "debounce", "backoff", "later", "sleep_after_failure" },
  ordered = { "a1" },
  flows = { "sleeping" },
}

describe("the waits that release 2822724 stored", function()
  local lab = Lab.each(before_each, after_each)

  before_each(function()
    for _, command in ipairs(dofile("spec/fixtures/format-2-waits.lua")) do
      lab:redis((table.unpack or unpack)(command))
    end
  end)

  local function get(queue, id)
    return assert(lab.client:queue(queue):get(id))
  end

  local function count_live(name)
    local stats = assert(lab.client:queue(name):stats())
    return stats.waiting + stats.delayed + stats.blocked + stats.running
  end

  local function first_step(job)
    return job:step("first", function()
      return "ran again"
    end)
  end

  --- Returns a worker for every job of the fixture, and by queue the runs that it makes, as "ID/ATTEMPT".
  local function new_worker(queues)
    local runs = {}
    local worker = lab.client:worker({ queues = queues })
    worker:use(function(job, run)
      local ids = {}
      for i, each in ipairs(job.jobs or { job }) do
        ids[i] = each.id .. "/" .. each.attempt
      end
      runs[job.queue] = runs[job.queue] or {}
      table.insert(runs[job.queue], table.concat(ids, "+"))
      return run()
    end)
    worker:handle("*", function() end)
    worker:handle_batch("batch", function() end)
    worker:handle("double", function(args)
      return 2 * args.n
    end)
    worker:handle("sleeper", function(_, job)
      local value = first_step(job)
      job:sleep("nap", 1e9)
      return value
    end)
    worker:handle("parent", function(args, job)
      local value = first_step(job)
      local children = {}
      for n = 1, args.children do
        children[n] = { "double", { n = n }, { queue = args.queue } }
      end
      return { value, job:await("children", children) }
    end)
    return worker, runs
  end

  it("open whole", function()
    local live = {}
    for _, name in ipairs(QUEUES) do
      live[name] = count_live(name)
    end
    assert.same({ q = 6, ordered = 6, flows = 3, parts = 2, small = 2, crashed = 3, batches = 4 }, live)
    for queue, ids in pairs(FAR_AWAY) do
      for _, id in ipairs(ids) do
        assert.equal("delayed", get(queue, id).state, id)
      end
    end
    assert.equal("blocked", get("flows", "blocked").state)
    assert.same({ v = 2 }, get("q", "debounce").args)
    assert.equal("the job failed", get("q", "backoff").error)
    assert.matches("no handler", get("q", "no_handler").error)
  end)

  it("keep a group behind its head, which is in backoff", function()
    local worker, runs = new_worker({ "ordered" })
    assert(worker:run({ burst = true }))
    assert.same({ "b1/1", "b2/1", "b3/1" }, runs.ordered)
  end)

  it("run the jobs of a crash at full concurrency", function()
    local running, started = {}, 0
    local worker = lab.client:worker({ queues = { "crashed" }, concurrency = 3 })
    worker:handle("job", function(_, job)
      started = started + 1
      local deadline = os.time() + 10
      while started < 3 and os.time() < deadline do
        jobq.sleep(0.01)
      end
      running[job.id] = started
    end)
    assert(worker:run({ burst = true }))
    assert.same({ solo1 = 3, solo2 = 3, beside = 3 }, running)
  end)

  it("get a schedule whose minutes start with * timed by the clock that has no gap", function()
    local timing = require("jobq.util.cron").compile("*/10 0-23 * * *", "UTC")
    local key = "jobq:{q}:schedule:often"
    lab:redis("HSET", key, "jobq:timing", (timing:gsub("elapsed", "wall")), "jobq:given", "*/10 0-23 * * *")
    lab:redis("ZADD", "jobq:{q}:ticks", "9000000000000000", "often")
    assert(lab.q:stats())
    assert.equal(timing, lab:redis("HGET", key, "jobq:timing"))
  end)

  it("all run to their end, and leave nothing behind", function()
    for queue, ids in pairs(FAR_AWAY) do
      for _, id in ipairs(ids) do
        assert(lab.client:queue(queue):promote(id))
      end
    end
    local worker, runs = new_worker(QUEUES)
    Lab.eventually(function()
      assert(worker:run({ burst = true }))
      for _, name in ipairs(QUEUES) do
        if count_live(name) > 0 then
          return false, name .. " has jobs"
        end
      end
      return true
    end)

    table.sort(runs.q)
    assert.same({ "backoff/2", "debounce/1", "delay/1", "later/1", "no_handler/1", "sleep_after_failure/2" }, runs.q)
    local ordered = table.concat(runs.ordered, " ")
    assert.matches("a1/2.*a2/1.*a3/1", ordered)
    assert.matches("b1/1.*b2/1.*b3/1", ordered)
    assert.same({ "solo1/1", "solo2/1", "beside/1" }, runs.crashed)
    table.sort(runs.batches)
    assert.same({ "alone1/1", "alone2/1", "together1/1+together2/1" }, runs.batches)
    assert.same({ 6, 2, 5 }, { #runs.ordered, #runs.parts, #runs.small })

    assert.equal("stored", get("q", "sleep_after_failure").result)
    assert.equal("stored", get("flows", "sleeping").result)
    assert.same({ "stored", { 2, 4, 6 } }, get("flows", "blocked").result)
    assert.same({ "stored", { 2, 4, 6, 8, 10 } }, get("flows", "waits_for_room").result)
    for _, name in ipairs(QUEUES) do
      local stats = lab.client:queue(name):stats()
      assert.same({ stats.totals.queued, 0, 0 }, { stats.totals.done, stats.dead, stats.totals.lost }, name)
    end
    assert.same({}, leftovers({ lab.server }))
  end)

  it("include a group's job that had to run alone, however many are ahead of it", function()
    local members = { "ZADD", "jobq:{ordered}:group:long", "0", "1798759075435778ssolo" }
    for n = 1, 700 do
      table.move({ "-1", ("%016d-ahead%d"):format(n, n) }, 1, 2, #members + 1, members)
    end
    lab:redis((table.unpack or unpack)(members))
    lab:redis("HSET", "jobq:{ordered}:jobDetails:solo", "jobq:job", "1||g1|job", "jobq:solo", "1")
    local state = "cmsgpack.pack(701, 0, 0, 0, false, false, { solos = 1 })"
    lab:redis("EVAL", "redis.call('HSET', KEYS[1], 'long', " .. state .. ")", "1", "jobq:{ordered}:groups")
    assert(lab.client:queue("ordered"):stats())
    assert.same({ "1798759075435778-solo" }, lab:redis("ZRANGE", "jobq:{ordered}:group:long", "-1", "-1"))
    assert.equal("0", lab:redis("HGET", "jobq:{ordered}:jobDetails:solo", "jobq:suspects"))
  end)
end)
