local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local exercise = require("spec.support.exercise")
local json = require("jobq.util.json")
local servers = require("spec.support.servers")

describe("the jobq command", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)
  local cli
  before_each(function()
    cli = installed(lab)
  end)

  --- Each entry is an id, a name and the error that kills it.
  local function bury(jobs)
    for _, job in ipairs(jobs) do
      assert(lab.q:enqueue(job[2], { why = job[3] }, { id = job[1] }))
    end
    lab:drain(function(args)
      return jobq.fatal(args.why)
    end)
  end

  it("has help for every command", function()
    local count = 0
    for name in cli:ok({ "--help" }):match("Commands:(.-)\n\n"):gmatch("\n   (%l+) ") do
      assert.matches("^Usage: jobq " .. name, cli:ok({ name, "--help" }))
      count = count + 1
    end
    assert.is_true(count >= 24, count)
  end)

  it("is not needed by the library, and nor are its dependencies", function()
    local process = lab:lua([[
      assert(jobq.new({ url = URL }):queue("q"):enqueue("job"))
      assert(not package.loaded.argparse)]])
    assert.same({ "exit", 0 }, { process:wait() })
  end)

  it("tells failure from misuse, and shows no password", function()
    local secret = lab.server.url:gsub("//", "//:hunter2@")
    for _, case in ipairs({
      { 2, {} },
      { 2, { "stat" } },
      { 2, { "stats", "bad name" } },
      { 2, { "list", "q", "asleep" } },
      { 2, { "list", "q", "--cursor", "x" } },
      { 2, { "retry", "q" } },
      { 2, { "stats", "--layout", "flat" } },
      { 2, { secret } },
      { 2, { "workers", secret } },
      { 2, { "stats", "--url", secret .. "x" } },
      { 1, { "stats", "--url", secret } },
      { 1, { "stats", "--url", "unix://" .. lab.dir .. "/none.sock", "--redis-timeout", "50ms" } },
      { 1, { "show", "q", "missing" } },
      { 1, { "cancel", "q", "missing" } },
    }) do
      local err = cli:refused(case[1], case[2])
      assert.matches("jobq", err)
      assert.not_matches("hunter2", err)
    end
  end)

  it("takes connection options before and after the command", function()
    local url = lab.server.url .. "/3"
    cli:ok({ "--url", url, "enqueue", "q", "job", "--prefix", "other" })
    assert.equal(1, cli:json({ "--prefix", "other", "stats", "--url", url }).q.waiting)
    assert.equal("{}\n", cli:ok({ "stats", "--json" }))
    assert.matches("no queue 'q' has been used", select(3, cli:run({ "stats", "q" })))
  end)

  it("shows stats, schedules and pages of jobs", function()
    for n = 1, 3 do
      assert(lab.q:enqueue("job", {}, { id = n }))
    end
    assert(lab.q:schedule("nightly", { cron = "0 3 * * *", name = "sweep" }))
    assert.matches("\nq +no worker +3 +0 +0 +0 ", cli:ok({ "stats" }))
    assert.same(lab.q:stats().totals, cli:json({ "stats" }).q.totals)
    assert.matches("q +nightly +0 3 %* %* %* +%S+T03:00:00Z +sweep +{}", cli:ok({ "schedules" }))
    assert.equal("q", cli:json({ "schedules" })[1].queue)
    assert(lab.q:schedule("monthly", { every = 2592000, name = "sweep" }))
    assert.matches("every 2592000s", cli:ok({ "schedules" }))
    local first = cli:json({ "list", "q", "--limit", "2" })
    local rest = cli:json({ "list", "q", "waiting", "--cursor", first.cursor })
    assert.same({ "1", "2", "3" }, { first.jobs[1].id, first.jobs[2].id, rest.jobs[1].id, rest.jobs[2], rest.cursor })
    assert.matches("queue +q\n.*state +waiting\n.*args +{}\n", cli:ok({ "show", "2" }))
  end)

  it("shows what a worker is running, in workers and top", function()
    assert(lab.q:enqueue("slow", {}, { id = "the-job" }))
    local worker = lab:worker('await("go")')
    local listed = Lab.eventually(function()
      local found = cli:json({ "workers" })[1]
      return found and found.job and found
    end)
    assert.same({ worker.pid, "the-job" }, { listed.pid, listed.job.id })
    assert.matches("running +%S+ +slow +the%-job", cli:ok({ "workers" }))
    assert.matches("DONE/S.*the%-job", cli:ok({ "top", "--count", "2", "--interval", "50ms" }))
    local top = cli:start({ "top", "--json", "--interval", "50ms" })
    local function frames()
      return Lab.read(top.out)
    end
    Lab.eventually(function()
      return frames():find('"rates"')
    end)
    lab:release("go")
    Lab.eventually(function()
      return frames():find('"rates":{[^}]*"done":[%d.]*[1-9]')
    end)
    top:signal("INT")
    assert.same({ "exit", 0 }, { top:wait() })
  end)

  it("groups errors that differ only in their variable parts, and retries by a dead copy", function()
    bury({ { "a1", "a", "refused order 17" }, { "a2", "a", "refused order 204" }, { "a3", "a", "refused user 5" } })
    assert.matches("q +2 +a .* a2 +refused order <%*>", cli:ok({ "errors" }))
    local group = cli:json({ "errors" })[1]
    assert.same({ "refused order <*>", "refused order 204" }, { group.pattern, group.error })
    assert(lab.q:forget("a2") and lab.q:enqueue("a", nil, { id = "a2", delay = 600 }))
    assert.equal(1, cli:json({ "retry", "q", "--like", "a2" }).retried)
    assert.same({ "a1" }, lab:drain())
  end)

  it("groups dead jobs, and retries just one group", function()
    bury({
      { "a1", "a", "boom" },
      { "a2", "a", "boom" },
      { "a3", "a", "bang" },
      { "b1", "b", "boom" },
      { "c1", "c", "x" },
    })
    local groups = cli:json({ "errors" })
    assert.same({ 4, "a", "boom", 2 }, { #groups, groups[1].name, groups[1].error, groups[1].count })
    assert.equal("retried 2 jobs\n", cli:ok({ "retry", "q", "--like", groups[1].id }))
    assert.same({ "a1", "a2" }, lab:drain())
    assert.equal(1, cli:json({ "retry", "q", "--error", "boom" }).retried)
    local _, out = cli:refused(1, { "retry", "q", "missing", "a3", "--json" })
    assert.same({ 1, "not_found" }, { json.decode(out).retried, json.decode(out).failed[1].code })
    assert.equal(1, cli:json({ "retry", "q", "--all" }).retried)
    assert.equal("cancelled 1 job\n", cli:ok({ "cancel", "q", "a3" }))
    assert.same({ "b1", "c1" }, lab:drain())
  end)

  it("lets no control character of a job reach the terminal", function()
    local nasty = "x\27[2J\7\r\194\155\155\226\128\174\127y"
    bury({ { nasty, nasty, nasty .. "\nsecond" } })
    assert(lab.q:schedule(nasty, { every = 3600, name = nasty, args = { [nasty] = nasty } }))
    for _, words in ipairs({ { "show", "q", nasty }, { "list", "q", "dead" }, { "errors" }, { "schedules" } }) do
      local text = cli:ok(words)
      assert.matches("x\\x1b[2J\\x07\\r\\xc2\\x9b\\x9b\\xe2\\x80\\xae\\x7fy", text, 1, true)
      assert.not_matches("[^\n -~]", text)
      words[#words + 1] = "--json"
      text = cli:ok(words)
      assert.not_matches("[^\n -~]", text)
      assert.truthy(json.decode(text))
    end
    assert.not_matches("[^\n -~]", cli:refused(1, { "cancel", "q", nasty }))
  end)

  it("purges only after a yes", function()
    local jobs = {}
    for n = 1, 2500 do
      jobs[n] = { "job", { n = n } }
    end
    assert(lab.q:enqueue_many(jobs))
    assert.matches("2500 waiting jobs.*%-%-yes", cli:refused(2, { "purge", "q", "waiting", input = "y\n" }))
    local on_terminal = "echo %s | script -qec '%s purge q %s --url %s' /dev/null"
    local said, status = lab:shell(on_terminal:format("n", cli.path, "waiting", lab.server.url))
    assert.matches("Delete 2500 waiting jobs", said)
    assert.same({ 1, 2500 }, { status, lab.q:stats().waiting })
    assert.matches("purged 0 jobs", (lab:shell(on_terminal:format("Y", cli.path, "dead", lab.server.url))))
    local code, out, err = cli:run({ "purge", "q", "waiting", "--yes" })
    assert.same({ 0, "purged 2500 jobs\n", 0 }, { code, out, lab.q:stats().waiting })
    assert.matches("purged %d+ of 2500", err)
  end)

  it("pauses, resumes and configures", function()
    cli:ok({ "pause", "q" })
    assert.is_true(lab.q:stats().paused)
    cli:ok({ "resume", "q" })
    local set = cli:json({ "configure", "q", "--rate", "100/5m", "--concurrency", "4", "--dead-ttl", "1d" })
    assert.same(
      { rate = { n = 100, per = 300 }, concurrency = 4, dead_ttl = 86400, partitions = 1, paused = false },
      set
    )
    assert.matches("rate +default\nconcurrency +4\n", cli:ok({ "configure", "q", "--rate", "off" }))
    assert.matches("--max-waiting must be", cli:refused(2, { "configure", "q", "--max-waiting", "0" }), 1, true)
    assert.matches("concurrency +default\n", cli:ok({ "configure", "q", "--concurrency", "default" }))
    assert.matches("'0/s' is not a rate", cli:refused(2, { "configure", "q", "--rate", "0/s" }))
    assert.matches("'forever' is not a duration from", cli:refused(2, { "configure", "q", "--dead-ttl", "forever" }))
  end)

  it("does not call a queue empty that it cannot read", function()
    assert(lab.q:enqueue("job"))
    for _, command in ipairs({ "stats", "errors", "schedules" }) do
      local err, out = cli:refused(1, { command, "--layout", "plain" })
      assert.same({ "", true }, { out, err:find("namespaced") ~= nil })
    end
    assert.matches("namespaced", (cli:refused(1, { "top", "--count", "1", "--layout", "plain" })))
  end)

  it("says how to give an id that looks like a flag", function()
    assert(lab.q:enqueue("job", {}, { id = -5 }))
    assert.matches("put -- before", cli:refused(2, { "cancel", "q", "-5" }), 1, true)
    assert.matches("put -- before", cli:refused(2, { "cancel", "q", "--json", "-5" }), 1, true)
    assert.equal("cancelled 1 job\n", cli:ok({ "cancel", "q", "--", "-5" }))
  end)

  describe("doctor", function()
    local function diagnose(status, url)
      local _, out = cli:refused(status, { "doctor", "--json", "--url", url or lab.server.url })
      local by_check = {}
      for _, finding in ipairs(json.decode(out)) do
        assert.equal(finding.status ~= "ok", finding.advice ~= nil)
        by_check[finding.check] = finding
      end
      return by_check
    end

    it("passes a sound server", function()
      lab:use(lab:start_server({ appendonly = "yes", maxmemory = "100mb" }))
      for check, finding in pairs(diagnose(0)) do
        assert.truthy(finding.status == "ok" or check == "acl" and finding.status == "unknown", finding.message)
      end
      assert.matches("ok +persistence", cli:ok({ "doctor", "--strict" }))
    end)

    it("finds what loses or strands jobs", function()
      assert(lab.q:enqueue("job"))
      local found = diagnose(0)
      assert.matches("restart", found.persistence.message)
      assert.matches("1 job and no worker", found.queue.message)
      cli:refused(1, { "doctor", "--strict" })
      lab:redis("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
      assert.equal("fail", diagnose(1).eviction.status)
      lab:redis("CONFIG", "SET", "maxmemory-policy", "noeviction")
      lab:redis("CONFIG", "SET", "maxmemory", "1")
      assert.equal("fail", diagnose(1).memory.status)
      lab.server:kill()
      assert.equal("fail", diagnose(1).connection.status)
    end)

    it("gives the ACL rules that are lacking", function()
      if lab:redis("INFO", "server"):find("redis_version:6") then
        return assert.equal("unknown", diagnose(0).acl.status)
      end
      local url = lab.server.url:gsub("//", "//app:pw@")
      lab:redis(
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">pw",
        "~jobq:*",
        "+@scripting",
        "+@read",
        "+@write",
        "-@dangerous",
        "-copy"
      )
      local found = diagnose(1, url)
      assert.same({ "ACL SETUSER app +copy +time", "unknown" }, { found.acl.advice, found.eviction.status })
      lab:redis("ACL", "SETUSER", "app", "+copy", "+time")
      assert.equal("ok", diagnose(0, url).acl.status)
      assert(lab.q:enqueue("job"))
      lab:redis("ACL", "SETUSER", "app", "resetkeys", "~jobq:queues")
      assert.equal("ACL SETUSER app ~jobq:{q*", diagnose(1, url).acl.advice)
      lab:redis("ACL", "SETUSER", "app", "resetkeys", "~other:*")
      assert.equal("ACL SETUSER app ~jobq:*", diagnose(1, url).acl.advice)
      lab:redis("ACL", "SETUSER", "app", "resetkeys", "%R~jobq:*")
      assert.equal("ACL SETUSER app ~jobq:*", diagnose(1, url).acl.advice)
    end)

    it("reports a database that it cannot select, and nothing else", function()
      lab:redis("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-select")
      local urls =
        { ["out of range"] = lab.server.url .. "/99", select = lab.server.url:gsub("//", "//app:pw@") .. "/1" }
      for cause, url in pairs(urls) do
        local found = diagnose(1, url)
        assert.matches(cause, found.connection.message)
        assert.same({ connection = found.connection }, found)
      end
    end)

    it("names every command that jobq runs, when the user lacks them", function()
      if lab:redis("INFO", "server"):find("redis_version:6") then
        return pending("Redis 6.2 cannot be asked what a user may do")
      end
      local before = servers.commands_run(lab.server) -- Valkey 9 calls CONFIG as it starts.
      exercise(lab, lab.server.url)
      local run = servers.commands_run(lab.server)
      lab:redis("ACL", "SETUSER", "app", "on", ">pw", "~*", "+evalsha", "+script", "+ping", "+info")
      for _, granted_or_optional in ipairs({ "evalsha", "script", "ping", "info", "fcall", "function" }) do
        run[granted_or_optional] = nil
      end
      for command in pairs(before) do
        run[command] = nil
      end
      local advice = diagnose(1, (lab.server.url:gsub("//", "//app:pw@"))).acl.advice .. " "
      assert.is_true(run.hset and run.blpop)
      for command in pairs(run) do
        assert.matches(" +" .. command .. " ", advice, 1, true)
      end
    end)
  end)
end)
