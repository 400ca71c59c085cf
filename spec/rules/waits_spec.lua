-- Rule E: every wait has a reason, and ends.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local backoff = require("jobq.inspect.backoff")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

local HOUR, DAY = 3600, 86400

describe("a wait", function()
  local lab, installed = Lab.each_with_clock(before_each, after_each), Cli.installer(teardown)

  local function send(id, options, name)
    options = options or {}
    options.id = id
    assert(lab.q:enqueue(name or "job", {}, options))
  end

  local function explained(id)
    local words = {}
    for i, link in ipairs(assert(lab.q:explain(id))) do
      assert.matches("^%u.*%.$", link.message)
      words[i] = link.queue .. ":" .. link.reason
    end
    return table.concat(words, " ")
  end

  local function returning(result)
    return function()
      return result
    end
  end

  describe("is explained", function()
    it("by the job's own time", function()
      send("scheduled", { delay = HOUR })
      send("debounce", { debounce = HOUR })
      for _, id in ipairs({ "backoff", "later", "sleep", "unhandled" }) do
        send(id, { backoff = HOUR }, id)
      end
      local handlers = { backoff = error, later = returning(jobq.later(HOUR)) }
      function handlers.sleep(_, job)
        job:sleep("nap", HOUR)
      end
      workflows.burst(lab, handlers)
      local listed = installed(lab):ok({ "list", "q", "delayed" })
      for _, id in ipairs({ "scheduled", "debounce", "backoff", "later", "sleep" }) do
        assert.same({ "q:" .. id, lab.q:get(id).run_at }, { explained(id), lab.q:explain(id)[1].ends_at })
        assert.matches("\n" .. id .. " [^\n]*Z +" .. id .. " ", listed)
      end
      lab.clock:step(lab.q:get("unhandled").run_at - 0.9 - lab:now())
      assert.equal("q:unhandled", explained("unhandled"))
    end)

    it("by its queue", function()
      send("a")
      send("b")
      assert.equal("q:no_worker", explained("b"))
      assert(lab.q:pause())
      assert.equal("q:paused", explained("b"))
      assert(lab.q:resume())
      lab:worker([[await("gate")]])
      Lab.eventually(function()
        return lab.q:get("a").state == "running" and lab.q:get("b").state == "waiting"
      end)
      assert.same({ "", "q:turn" }, { explained("a"), explained("b") })
      assert(lab.q:configure({ rate = { 1, HOUR } }))
      assert.equal("q:rate", explained("b"))
      assert(lab.q:configure({ concurrency = 1 }))
      assert.equal("q:concurrency", explained("b"))
      assert(lab.q:forget("a"))
      send("a")
      assert.equal("q:followup q:running", explained("a"))
    end)

    it("through the head of its group and that one's child, to the setting that holds it up", function()
      assert(lab.q:configure({ ordered = true, partitions = 3 }) and lab.client:queue("gpu"):pause())
      send("head", { group = "g" })
      send("behind", { group = "g" })
      lab:drain(function(_, job)
        job:await("render", { { "render", {}, { queue = "gpu" } } })
      end)
      assert.equal("q:ordered q:children gpu:paused", explained("behind"))
      assert.equal(lab.q:children("head")[1].id, lab.q:explain("behind")[3].id)
      assert.matches(" of queue gpu: Its queue is paused.\n", installed(lab):ok({ "show", "behind" }))
    end)

    it("by its partition's share of a limit", function()
      assert(lab.q:configure({ partitions = 4, concurrency = 4 }))
      send("a", { group = "g" })
      send("b", { group = "g" })
      lab:worker([[note("began", "") await("never")]])
      lab:await_notes("began")
      assert.equal("q:concurrency", explained("b"))
    end)

    it("only of a job that exists", function()
      assert.equal("not_found", (Lab.code(lab.q:explain("none"))))
      assert.equal("invalid", (Lab.code(lab.q:explain(""))))
    end)
  end)

  for _, size in ipairs({ 2, 5 }) do
    it(("in a circle of %d ordered groups ends with the newest parent"):format(size), function()
      assert(lab.q:configure({ ordered = true, partitions = size }))
      for n = 1, size do
        assert(lab.q:enqueue("parent", { awaited = n % size + 1 }, { id = "p" .. n, group = n }))
        assert(lab.q:enqueue("job", {}, { group = n }))
      end
      local body = [[job:await("child", args.awaited and { { "job", {}, { group = args.awaited } } } or {})]]
      lab:worker(body, { setup = [[worker:on("dead", function(job) note("dead", job.id) end)]] })
      assert.same({ "p" .. size }, lab:await_notes("dead"))
      local totals = lab:await_stat("done", 3 * size - 2).totals
      assert.same({ 1, 1 }, { totals.died, totals.cancelled })
      local circle = ("circle .*: p%d of queue q waits for p1 of queue q waits for .*p%d of queue q$"):format(
        size,
        size
      )
      assert.matches(circle, lab.q:get("p" .. size).error)
      assert(lab.q:retry("p" .. size))
      lab:await_stat("done", 3 * size)
    end)
  end

  for name, close in pairs({
    ["switching `ordered` on"] = function()
      assert(lab.q:configure({ ordered = true }))
    end,
    ["an older release"] = function()
      local settings = lab:redis("HGET", "jobq:{q}:meta", "settings")
      lab:redis("HSET", "jobq:{q}:meta", "settings", settings:gsub("revision=%d+", "") .. " ordered=1")
      lab:redis("HDEL", "jobq:{q}:group_parked", "bp1", "bp2")
    end,
  }) do
    it("in a circle ends, if that came about by " .. name, function()
      assert(lab.q:configure({ ordered = true }))
      send("p1", { group = "1" })
      send("p2", { group = "2" })
      lab:drain(function(_, job)
        job:await("child", { { "job", {}, { group = job.group == "1" and "2" or "1" } } })
      end)
      for _, id in ipairs(lab:redis("ZRANGE", "jobq:{q}:outbox", 0, -1)) do
        if id:find("^w") then -- As if that check had found nothing.
          lab:redis("ZREM", "jobq:{q}:outbox", id)
        end
      end
      close()
      lab:worker("")
      lab:await_stat("died", 1)
      assert.matches("circle", lab.q:get("p2").error)
    end)
  end

  it("behind a parent that is blocked for another reason is no circle", function()
    assert(lab.q:configure({ ordered = true }))
    assert(lab.q:enqueue("parent", { group = "b" }, { group = "a" }))
    assert(lab.q:enqueue("parent", { delay = HOUR }, { group = "b" }))
    for _ = 1, 3 do
      lab:drain(function(args, job)
        job:await("child", job.name == "parent" and { { "job", {}, args } } or {})
      end)
      lab.clock:step(10)
    end
    assert.same({ 2, 0 }, { lab.q:stats().blocked, lab.q:stats().dead })
  end)

  it("in a sleep is no backoff, whatever error came before, and no bulk promote ends it", function()
    send("sleeper", { backoff = 0 })
    send("failing", { backoff = HOUR })
    send("later", { backoff = 0 })
    lab:drain(function(_, job)
      assert(job.id ~= "failing" and job.attempt > 1, "once")
      return job.id == "later" and jobq.later(DAY) or job:sleep("a week", 7 * DAY)
    end)
    local cli, failure = installed(lab), lab.q:get("failing").error
    assert.equal(1, backoff.groups(lab.q)[1].count)
    assert.same({ 1, { asleep = 1, not_in_backoff = 1 } }, { lab.q:promote_all({ error = failure }) })
    assert.equal("promoted 0 jobs\n", cli:ok({ "promote", "q", "--like", "sleeper" }))
    local _, out, err = cli:run({ "promote", "q", "--all" })
    assert.same({ "promoted 1 job\n", "jobq: Skipped 1 that slept in a workflow.\n" }, { out, err })
    assert.equal("sleep", lab.q:get("sleeper").reason)
    assert(lab.q:promote("sleeper"))
    assert.equal("waiting", lab.q:get("sleeper").state)
  end)

  it("in a throttle is shown, and resume lifts it", function()
    local cli = installed(lab)
    assert(lab.q:configure({ partitions = 3 }))
    send("job")
    lab:drain(returning(jobq.throttle(DAY)))
    assert.near(lab:now() + DAY, lab.q:stats().throttled_until, 60)
    assert.equal("q:throttled", explained("job"))
    assert.matches("\nq +throttled ", cli:ok({ "stats" }))
    assert.matches('\njobq_throttled{queue="q"} 1\n', cli:ok({ "metrics" }))
    assert.matches("throttled by a handler until 2.*jobq resume q", cli:ok({ "doctor" }))
    cli:ok({ "resume", "q" })
    assert.same({ { "job" } }, { lab:drain(), lab.q:stats().throttled_until })

    send("grouped", { group = "g" })
    lab:drain(returning(jobq.throttle(DAY)))
    assert.near(lab:now() + DAY, lab.q:group("g"):stats().throttled_until, 60)
    assert(lab.q:group("g"):resume())
    assert.same({ "grouped" }, lab:drain())
  end)

  describe("ends within its own length when a clock that was an hour fast is corrected:", function()
    before_each(function()
      lab.clock:step(HOUR)
    end)

    --- Returns the jobs that run at once after the correction, and those that run a minute later.
    local function correct()
      lab.clock:step(-HOUR)
      local at_once = lab:drain()
      lab.clock:step(61)
      return at_once, lab:drain()
    end

    for _, setting in ipairs({ "rate", "group_rate" }) do
      it("that of a " .. setting, function()
        assert(lab.q:configure({ [setting] = { 1, 60 } }))
        send("a", { group = "g" })
        send("b", { group = "g" })
        assert.same({ "a" }, lab:drain())
        assert.same({ {}, { "b" } }, { correct() })
      end)
    end

    for name, options in pairs({ queue = {}, group = { group = "g" } }) do
      it("a throttle of a " .. name, function()
        send("a", options)
        lab:drain(returning(jobq.throttle(60)))
        assert.same({ {}, { "a" } }, { correct() })
      end)
    end

    it("a schedule's", function()
      assert(lab.q:schedule("tick", { every = 60, name = "job" }))
      lab:drain()
      assert.matches("^schedule:tick", select(2, correct())[1])
    end)

    it("a delay on a queue that has had no worker", function()
      send("a", { delay = 0.5 })
      lab.clock:step(-HOUR)
      lab:worker("")
      lab:await_stat("done", 1)
    end)

    it("an imported backoff", function()
      local line = '{"id":"a","name":"job","reason":"backoff","attempt":1,"enqueued_at":%f,"run_at":%f}'
      installed(lab):ok({ "import", "q", Lab.write(lab:path(), line:format(lab:now() - DAY, lab:now() + 3)) })
      lab.clock:step(-HOUR)
      lab:worker("")
      lab:await_stat("done", 1)
    end)

    it("a sleep that was stored just before", function()
      send("a")
      lab:drain(function(_, job)
        pcall(job.sleep, job, "nap", 60)
        lab.clock:step(-HOUR)
      end)
      assert.is_true(lab.q:get("a").run_at <= lab:now() + 60)
    end)

    for reason, wait in pairs({ sleep = '"sleep", "nap", 60', signal = '"receive", "news", "a", { timeout = 60 }' }) do
      it(("one for a %s whose worker died before its job was suspended"):format(reason), function()
        local body = ("local function wait(call, ...) job[call](job, ...) end pcall(wait, %s) "):format(wait)
        send("a", { backoff = 0.01 })
        local worker = lab:worker(body .. [[note("began", "") await("never")]], { lease = 1 })
        lab:await_notes("began")
        worker:kill()
        lab.clock:step(-HOUR)
        lab:worker(body)
        Lab.eventually(function()
          return lab.q:get("a").reason == reason
        end)
        lab.clock:step(61)
        lab:await_stat("done", 1)
      end)
    end

    it("a dead worker's lease", function()
      send("a")
      local worker = lab:worker([[note("began", "") await("never")]], { lease = 1 })
      lab:await_notes("began")
      worker:kill()
      lab.clock:step(-HOUR)
      lab:worker("")
      lab:await_stat("done", 1)
    end)

    it("a delay, a backoff and a sleep, but not a time that was asked for", function()
      send("at", { at = lab:now() + 30 })
      send("delay", { delay = 30 })
      send("backoff", { backoff = 35 })
      send("sleep")
      lab:drain(function(_, job)
        return job.id == "sleep" and job:sleep("nap", 60), "failed"
      end)
      assert.same({ {}, { "delay", "backoff", "sleep" } }, { correct() })
    end)

    it("that of more delayed jobs than one call looks at", function()
      assert(lab.q:enqueue_many(Lab.numbered(2000, { delay = 30 })))
      lab:drain()
      lab.clock:step(-HOUR)
      Lab.eventually(function()
        lab:drain()
        return not lab:redis("HGET", "jobq:{q}:meta", "rewind")
      end)
      lab.clock:step(31)
      assert.equal(2000, #lab:drain())
    end)

    it("a marker's", function()
      send("a")
      send("b", { dedup = math.huge })
      send("c", { dedup = 600 })
      lab:drain()
      correct()
      send("a")
      send("b")
      send("c")
      assert.same({ "a" }, lab:drain())
    end)

    it("a parent's for word of its child", function()
      send("p")
      lab:drain(function(_, job)
        job:await("child", { { "job", {}, { queue = "other" } } })
      end)
      lab:redis("DEL", "jobq:{other}:jobDetails:" .. lab.q:children("p")[1].id)
      assert.same({ "p" }, (correct()))
    end)
  end)
end)
