-- Moving a whole queue with jobq export and jobq import.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local json = require("jobq.util.json")
local release = require("spec.support.release")
local settings = require("jobq.inspect.settings")
local workflows = require("spec.support.workflows")

describe("a queue that is moved", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)
  local cli, source

  before_each(function()
    cli = installed(lab, Lab.LUA)
    source = lab.client:queue("source")
  end)

  local function move()
    local text = cli:ok({ "export", "source" })
    cli:ok({ "import", "q", input = text })
    return text
  end

  local function assert_each_once(text, count)
    local times, distinct = {}, 0
    for line in text:gmatch("[^\n]+") do
      local id = json.decode(line).id
      if id then
        assert.is_nil(times[id], id)
        times[id], distinct = 1, distinct + 1
      end
    end
    assert.equal(count, distinct)
  end

  local function fill_with_jobs_that_come_due(count)
    local jobs = Lab.numbered(count)
    for n, job in ipairs(jobs) do
      job[3] = { delay = 0.3 + 3 * n / count }
    end
    assert(source:enqueue_many(jobs))
  end

  it("has each job once, while delayed ones come due", function()
    assert(source:pause())
    lab:worker("", { queues = { "source" } })
    fill_with_jobs_that_come_due(10000)
    assert_each_once(cli:ok({ "export", "source" }), 10000)
    assert.same({}, lab:keys("*:moved:*"))
    assert.not_matches("exports", lab:redis("HGET", "jobq:{source}:meta", "settings"))
  end)

  it("has each job once, while they run, die and are revived, on partitions", function()
    assert(source:configure({ partitions = 3 }))
    assert(source:enqueue_many(Lab.numbered(3000, { attempts = 1 })))
    local body = [[return args.n % 2 == 0 and jobq.later(args.n % 7 / 50) or jobq.fatal("no")]]
    lab:worker(body, { queues = { "source" }, setup = "worker._log = function() end" })
    lab:lua([[local q = jobq.new({ url = URL }):queue("source") while true do q:retry_dead() core.sleep(0.05) end]])
    Lab.eventually(function()
      return source:stats().totals.retried > 0
    end)
    for _ = 1, 2 do
      assert_each_once(cli:ok({ "export", "source" }), 3000)
    end
  end)

  it("has the kept records that their index has no room for, and an id with two copies twice", function()
    assert(source:enqueue_many(Lab.numbered(10100, { keep = 600 })))
    assert(lab.client:worker({ queues = { "source" } }):handle("job", function() end):run({ burst = true }))
    assert_each_once(cli:ok({ "export", "source" }), 10100)
    for _, delay in ipairs({ 0, 1 }) do
      assert(lab.q:enqueue("job", {}, { id = "x", dedup = 0, delay = delay }))
      lab:drain(function(_, job)
        job:sleep("nap", 2)
      end)
    end
    assert.equal(2, select(2, cli:ok({ "export", "q" }):gsub("\n", "")))
  end)

  it("goes without a schedule that its new queue cannot have, and with all the rest", function()
    assert(source:schedule("a", { every = 60, name = "job", opts = { group = "g" } }))
    assert(source:schedule("b", { every = 3600, name = "job" }) and lab.q:configure({ partitions = 2 }))
    local said = cli:refused(1, { "import", "q", input = cli:ok({ "export", "source" }) })
    assert.matches("left out the schedule 'a': a schedule cannot have option 'group'", said)
    assert.equal("b", lab.q:schedules()[1].key)
  end)

  it("is exported by a user who may only read, unless it is being worked", function()
    fill_with_jobs_that_come_due(2000)
    lab:redis("ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@all", "-@write")
    local words = { "export", "source", "--url", (lab.server.url:gsub("://", "://reader:pw@")) }
    assert_each_once(cli:ok(words), 2000)
    lab:worker("return jobq.later(0.1)", { queues = { "source" } })
    Lab.eventually(function()
      return source:stats().workers == 1
    end)
    assert.matches("is being worked", (cli:refused(1, words)))
  end)

  it("keeps its settings, groups, schedules and endless markers, but not its pause", function()
    assert(source:configure({ ordered = true, partitions = 2, rate = { 1000, 0.5 }, dead_ttl = 60, max_dead = 10 }))
    assert(source:enqueue("job", {}, { id = "once", dedup = math.huge, group = "a" }))
    assert(source:enqueue("job", {}, { id = "brief" }))
    assert.equal(2, lab.client:worker({ queues = { "source" } }):handle("job", function() end):run({ burst = true }))
    for _, id in ipairs({ "a1", "p1", "a2", "a3", "a4" }) do
      assert(source:enqueue("job", {}, { id = id, group = id:sub(1, 1), priority = tonumber(id:sub(2)) }))
    end
    assert(source:configure({ max_waiting = 2, group_max_waiting = 1 }) and source:pause())
    assert(source:group("p"):pause() and source:group("a"):configure({ weight = 3, rate = { 50, 1 }, max_waiting = 1 }))
    local nightly = { cron = "30 2 * * *", tz = "Europe/Berlin", name = "backup", args = { full = true } }
    nightly.opts = { attempts = 1, timeout = math.huge, meta = { by = "me" } }
    assert(source:schedule("nightly", nightly) and source:schedule("poll", { every = 3600, name = "poll" }))
    local text = move()

    local expected = settings.read(source)
    expected.paused = false
    assert.same(expected, settings.read(lab.q))
    assert.same(source:schedules(), lab.q:schedules())
    assert.equal(text, cli:ok({ "export", "q" }):sub(1, #text))
    assert.same({ "a1", "a2", "a3", "a4" }, lab:drain())
    assert(lab.q:configure({ max_waiting = false }))
    assert.equal("duplicate", select(2, lab.q:enqueue("job", {}, { id = "once", group = "a" })))
    assert(lab.q:forget("once"))
    assert.equal("queued", select(2, lab.q:enqueue("job", {}, { id = "once", group = "a" })))
    assert.equal("queued", select(2, lab.q:enqueue("job", {}, { id = "brief" })))
  end)

  it("leaves the settings that its new queue has, and names a bad one", function()
    assert(source:configure({ concurrency = 5, dead_ttl = 60 }) and lab.q:configure({ concurrency = 2 }))
    local _, _, said = cli:run({ "import", "q", input = cli:ok({ "export", "source" }) })
    assert.matches("keeps its own setting concurrency", said)
    assert.same({ concurrency = 2, dead_ttl = 60, partitions = 1, paused = false }, settings.read(lab.q))
    for line, cause in pairs({
      ['{"kind":"settings","settings":{"orderd":true}}'] = "unknown 'orderd'",
      ['{"kind":"group","paused":true}'] = '"group" must be',
      ['{"kind":"schedule","key":"k","name":"n","cron":"* *"}'] = "not a valid expression",
      ['{"kind":"job"}'] = '"kind" must be',
      ['{"id":"a","name":"n","checkpoints":{"token":"x","entries":[]}}'] = "20 hex digits",
    }) do
      assert.matches(cause, (cli:refused(2, { "import", "q", input = line })), 1, true)
    end
  end)

  it("keeps the steps, awaits, sleep and follow-up of a workflow", function()
    local runs, handlers = {}, {}
    function handlers.double(args)
      runs[#runs + 1] = "double"
      return 2 * args.n
    end
    function handlers.flow(args, job)
      local first = job:step("first\255", function()
        runs[#runs + 1] = "first"
        return { half = 0.5, bytes = "\0\255", large = ("x"):rep(args.size) }
      end)
      job:step("empty", function() end)
      local doubled = job:await("two", { { "double", { n = 1 } }, { "double", { n = 2 } } })
      job:sleep("nap", 3600)
      return { first.half, first.bytes, #first.large, doubled }
    end
    assert(source:enqueue("flow", { size = 2e6 }, { id = "f", keep = 60, dedup = 0 }))
    workflows.burst(lab, handlers, { queues = { "source" } })
    assert(source:enqueue("flow", { size = 1 }, { id = "f", dedup = 0, delay = 7200 }))
    local text = move()
    assert.equal(text, cli:ok({ "export", "q" }))
    assert.equal(0, cli:json({ "import", "q", "--again", input = text }).imported)
    assert.same({ "sleep", { "first\255", "empty", "two", "nap" } }, {
      lab.q:list("delayed")[1].reason,
      lab.q:list("delayed")[1].steps,
    })
    lab:redis("ZADD", "jobq:{q}:delayed", 1, "f")
    workflows.burst(lab, handlers)
    assert.same({ 0.5, "\0\255", 2e6, { 2, 4 } }, lab.q:list("done")[1].result)
    assert.same({ { "first", "double", "double" }, 1 }, { runs, lab.q:stats().delayed })
  end)

  it("keeps a dead parent with its dead child, whose retry repeats no step", function()
    local runs, is_mended = {}, false
    local handlers = {
      parent = function(_, job)
        return job:await("all", { { "child", { n = 1 } }, { "child", { n = 2 } } })
      end,
      child = function(args, job)
        job:step("charge", function()
          runs[#runs + 1] = args.n
        end)
        return (is_mended or args.n == 1) and args.n or jobq.fatal("no")
      end,
    }
    assert(source:enqueue("parent", {}, { id = "p", keep = 60 }))
    workflows.burst(lab, handlers, { queues = { "source" } })
    local text = move()
    cli:ok({ "import", "other", input = text })
    is_mended = true
    local other = lab.client:queue("other")
    assert(lab.q:retry("p") and other:retry(other:children("p")[2].id))
    workflows.burst(lab, handlers, { queues = { "q", "other" } })
    assert.same({ { 1, 2 }, { 1, 2 }, { 1, 2 } }, { lab.q:get("p").result, other:get("p").result, runs })
    assert.equal("dead", source:get("p").state)
  end)

  it("comes from a file of release 2822724", function()
    local script = [[
      local q = jobq.new({ url = URL }):queue("old")
      assert(q:enqueue("job", { n = 1 }, { id = "a", group = "g" }) and q:enqueue("job", {}, { id = "b", delay = 60 }))
      assert(q:enqueue("flow", {}, { id = "c" }) and q:enqueue("bad", {}, { id = "d" }) and q:group("g"):pause())
      jobq.new({ url = URL, log = function() end }):worker({ queues = { "old" } })
        :handle("flow", function(_, job) job:sleep("nap", 60) end):handle("bad", jobq.fatal):run({ burst = true })
      io.stderr = io.open("/dev/null", "w")
      require("jobq.cli").main({ "export", "old", "--url", URL })
    ]]
    local old = lab:lua(script, release.interpreter(lab, release.FORMAT_2))
    old:wait()
    local said, out = cli:refused(1, { "import", "q", input = old:output() })
    assert.same({ "imported 3 jobs (no such queue existed)\n", "dead" }, { out, lab.q:get("d").state })
    assert.matches("the job 'c' cannot move", said)
  end)
end)
