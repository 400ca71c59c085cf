-- jobq export and jobq import.
local Cli = require("spec.support.cli")
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local json = require("jobq.util.json")

-- Lua 5.4 enqueues these, since LuaJIT has no 1.0.
local AWKWARD = [[
local deep = { 1.0 }
for _ = 1, 30 do deep = { [0] = deep } end
local args = {
  bytes = "\0\255\237\160\128", text = "é \u{2028}\u{FFFD}\0\r\n\"\\", most = math.maxinteger, least = math.mininteger,
  whole = 1.0, zero = -0.0, big = 2.0 ^ 53, huge = 1e300, tiny = 5e-324, third = 1 / 3, nan = 0 / 0, inf = -math.huge,
  empty = {}, null = jobq.null, no = false, ["\200"] = 1, ["jobq:job"] = "x", [""] = "", deep = deep,
  keys = { 1.0, [3] = {}, [true] = false, [0.5] = 2, [math.maxinteger] = 1, ["1"] = jobq.null, ["\255"] = 0 },
  tag = { ["$bytes"] = "00" }, list = { {}, jobq.null, { n = 2 }, false },
}
local q = jobq.new({ url = URL, timeout = 20 }):queue("q", { keep = 600 })
assert(q:enqueue("done\255", args, { id = "\255\0", meta = args.keys }))
assert(q:enqueue("job", { ["$map"] = 1 }, { id = "dead", attempts = 1 }))
assert(q:enqueue("job", {}, {
  id = "backoff", backoff = { 600, 0.5 }, expires = 900, deadline = 9000, dedup = math.huge,
}))
local worker = jobq.new({ url = URL, log = function() end }):worker({ queues = { "q" } })
assert(worker:handle("*", function(_, job)
  job:progress(1.0)
  return job.id == "\255\0" and args.keys or error("no \255")
end):run({ burst = true }))
assert(q:enqueue("job", args, {
  id = "waiting", priority = -2, timeout = math.huge, expires = 900, dedup = math.huge,
}))
assert(q:enqueue("job", {}, { id = "cancelled" }) and q:cancel("cancelled"))
assert(q:enqueue("job", {}, { id = "debounced", debounce = 600, debounce_max = 700 }))
]]

describe("export and import", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)
  local cli

  before_each(function()
    cli = installed(lab, Lab.LUA)
  end)

  local function import(queue, text, flag)
    return cli:json({ "import", queue, flag, input = text })
  end

  --- The stored fields, without those that say the same in another place or belong to one Redis.
  local function stored(key)
    local fields = require("jobq.queue.record").fields(lab:redis("HGETALL", key))
    local header, stamp = fields["jobq:job"]:gsub("|q%d+", "|"), fields["jobq:job"]:match("|q(%d+)")
    fields["jobq:job"], fields["jobq:at"], fields["jobq:rank"] = header, fields["jobq:at"] or stamp, nil
    fields["jobq:timed"] = nil
    fields["jobq:run_at"] = fields["jobq:run_at"] or fields["jobq:at"]
    return fields
  end

  it("carry every value, option, time and state exactly", function()
    assert.same({ "exit", 0 }, { lab:lua(AWKWARD, { "lua5.4" }):wait() })
    local text = cli:ok({ "export", "q" })
    assert.equal(text, json.replace_invalid(text, ""))
    assert.equal(6, import("copy", text).imported)
    assert.equal(text, cli:ok({ "export", "copy" }))
    local compared = 0
    for _, key in ipairs(lab:keys("jobq:{q}:*")) do
      if key:find(":jobDetails:") or key:find(":dead:") or key:find(":finished:") then
        compared = compared + 1
        assert.same(stored(key), stored((key:gsub("{q}", "{copy}"))))
      end
    end
    assert.equal(6, compared)
    assert.equal(1, select(2, cli:ok({ "export", "q", "dead" }):gsub("\n", "")))

    local copy = lab.client:queue("copy")
    assert.same(
      lab:redis("ZRANGE", "jobq:{q}:expiring", 0, -1, "WITHSCORES"),
      lab:redis("ZRANGE", "jobq:{copy}:expiring", 0, -1, "WITHSCORES")
    )
    assert.is_true(copy:retry("dead") and copy:cancel("backoff") and copy:cancel("waiting"))
    assert.equal("queued", select(2, copy:enqueue("job", {}, { id = "waiting" })), "the endless marker was not its own")
    assert.equal("duplicate", select(2, copy:enqueue("job", {}, { id = "backoff" })), "it had started")
  end)

  it("keep the order, and a second import adds nothing even after the jobs have run", function()
    local source = lab.client:queue("source", { dedup = 0 })
    local ids = assert(source:enqueue_many(Lab.numbered(700)))
    local text = cli:ok({ "export", "source" })
    assert.equal(700, import("q", text).imported)
    assert.equal(700, import("q", text, "--again").duplicate)
    assert.same(ids, lab:drain())
    local status, out, err = cli:run({ "import", "q", Lab.write(lab:path(), text) })
    assert.same({ 0, "imported 0 jobs\n", 0 }, { status, out, lab.q:stats().waiting })
    assert.matches("skipped 700 that had been imported .* %-%-again", err)
    assert.equal(700, import("q", text, "--again").imported)
  end)

  it("hand a running job over uncharged, onto the partitions of a cluster", function()
    assert(lab.q:enqueue_many(Lab.numbered(50, { attempts = 1 })))
    lab:worker([[note("began", "") await("never")]])
    lab:await_notes("began")
    assert(lab.q:pause())
    lab:await_stat("running", 1)
    local text = cli:ok({ "export", "q" })
    local cluster = Cluster.start(lab)
    local client = lab:connect(cluster.options)
    assert(client:queue("q"):configure({ partitions = 5 }))
    local words = { "import", "q", "--cluster", cluster.options.cluster[1], input = text }
    assert.equal("imported 50 jobs\n", cli:ok(words))
    local worker = client:worker({ queues = { "q" } }):handle("job", function(_, job)
      return job.attempt == 1 or jobq.fatal()
    end)
    assert(worker:run({ burst = true }))
    assert.equal(50, client:queue("q"):stats().totals.done)
  end)

  it("keep an ordered group waiting for the job that has failed, on other partitions", function()
    local source = lab.client:queue("source", { backoff = 600 })
    assert(source:configure({ ordered = true }) and lab.q:configure({ ordered = true, partitions = 4 }))
    for _, id in ipairs({ "a1", "a2", "a3", "b1", "b2", "c1" }) do
      assert(source:enqueue("job", {}, { id = id, group = id:sub(1, 1) .. "\255", attempts = id == "c1" and 1 or 3 }))
    end
    assert.equal(3, lab.client:worker({ queues = { "source" } }):handle("job", error):run({ burst = true }))
    assert(source:promote("b1")) -- It is due, and no worker has made it ready.
    assert.equal(6, import("q", cli:ok({ "export", "source" })).imported)
    assert.same({ "b1", "b2" }, lab:drain())
    assert(lab.q:promote("a1"))
    assert.same({ "a1", "a2", "a3" }, lab:drain())
    assert.same({ "c\255", true }, { lab.q:get("c1").group, (lab.q:retry("c1")) })
    assert.same({ { "c1" }, {} }, { lab:drain(), lab:keys("jobq:{q[#}]*:group*") })
  end)

  it("read a file as editors save it", function()
    local lines = { '{"id": 1, "name": "a", "args": {"n": 1.5}}', ' {"name":"b","id":"2","opts":null,"attempt":1.0}\t' }
    for i, text in ipairs({
      table.concat(lines, "\n"),
      "\239\187\191" .. table.concat(lines, "\r\n") .. "\r\n\r\n",
      "\n" .. table.concat(lines, "\r") .. "\r",
      table.concat(lines, "\n \n\239\187\191"),
    }) do
      assert.equal(2, import("q" .. i, text).imported)
      local jobs = lab.client:queue("q" .. i):list("waiting")
      assert.same({ "1", 1.5, "2", 1 }, { jobs[1].id, jobs[1].args.n, jobs[2].id, jobs[2].attempt })
    end
  end)

  it("name each bad line, and then store nothing", function()
    local bad = {
      { '{"id":"a","name":"job","args":{"n":1', "not JSON" },
      { '{"name":"job"}', 'needs its "id"' },
      { '{"id":"a","name":"job","sate":"dead"}', 'unknown key "sate"' },
      { '{"id":"a","name":"job","state":"done"}', 'needs the option "keep"' },
      { '{"id":"a","name":"job","run_at":1798202533633}', "not milliseconds" },
      { '{"id":"a","name":"job","args":{"b":{"$bytes":"0"}}}', 'in "args", "$bytes" must be' },
      { '{"id":"a","name":"job","args":{"m":{"$map":[[1,2],[1.0,3]]}}}', "has a key twice" },
      { '{"id":"a","name":"job","opts":{"backoff":[]}}', "option 'backoff' must be" },
      { '{"id":1.5,"name":"job"}', "the id must be" },
    }
    local text = '{"id":"good","name":"job"}\n'
    for _, case in ipairs(bad) do
      text = text .. case[1] .. "\r\n"
    end
    local err = cli:refused(2, { "import", "q", input = text })
    for i, case in ipairs(bad) do
      assert.matches(case[2], err:match(("line %d: [^\n]*"):format(i + 1)), 1, true)
    end
    assert.matches("UTF%-16", (cli:refused(2, { "import", "q", input = "\255\254{\0" })))
    assert.matches("cannot read .*missing", (cli:refused(2, { "import", "q", "missing" })))
    assert.same({}, lab:keys("*"))
  end)

  it("stop at a full queue or a full Redis, and go on from there", function()
    assert(lab.client:queue("source"):enqueue_many(Lab.numbered(10)))
    local text = cli:ok({ "export", "source" })
    assert(lab.q:configure({ max_waiting = 4 }))
    assert.matches("line 5: .*max_waiting", (cli:refused(1, { "import", "q", input = text })))
    assert(lab.q:configure({ max_waiting = false }))
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    assert.matches("OOM", (cli:refused(1, { "import", "q", input = text })))
    lab:redis("CONFIG", "SET", "maxmemory", 0)
    assert.same({ imported = 6, repeated = 4, duplicate = 0, outdated = 0, refused = 0 }, import("q", text))
  end)

  it("bring in dead jobs that ended at one time, which are all listed and revived", function()
    local lines, ended_at = {}, math.floor(lab:now()) - 5
    for n = 1, 400 do
      lines[n] = ('{"id":"%d","name":"job","state":"dead","ended_at":%d}'):format(n, ended_at)
    end
    assert.equal(400, import("q", table.concat(lines, "\n")).imported)
    assert.equal(400, #assert(lab.q:list("dead", { limit = 1000 })))
    assert.equal(400, lab.q:retry_dead())
    assert.same({ 400, 0 }, { lab.q:stats().waiting, lab.q:stats().dead })
  end)

  it("push out no dead job, and say what was left out on either way", function()
    assert(lab.q:configure({ max_dead = 1 }))
    local text = '{"id":"old","name":"a","state":"dead","ended_at":1000000000}\n'
      .. '{"id":"a","name":"a","state":"dead"}\n{"id":"b","name":"a","state":"dead"}\n{"id":"c","name":"a"}'
    assert(lab.q:enqueue("other", { n = 1 }, { id = "c" }))
    local err, out = cli:refused(1, { "import", "q", input = text })
    assert.same({ "imported 1 job\n", "dead" }, { out, lab.q:get("a").state })
    assert.matches("line 1: the job 'old' is dead.*line 3: the job 'b' is dead.*line 4: the id 'c' is in use", err)
    local other = '{"id":"a","name":"a","state":"dead","enqueued_at":1700000000}'
    assert.matches("has another dead job of its id", (cli:refused(1, { "import", "q", input = other })))
    lab:redis("HDEL", "jobq:{q}:jobDetails:c", "n")
    assert.matches("left out the job 'c': damaged", (cli:refused(1, { "export", "q" })))
  end)

  it("keep the record of a job that succeeded after its id had died, in either order", function()
    local line = '{"id":"x","name":"job","opts":{"keep":600},"tags":["t"],"state":"%s","enqueued_at":%d,"ended_at":%d}'
    local now = os.time()
    local dead, done = line:format("dead", now - 9, now - 8), line:format("done", now - 7, now - 6)
    for queue, text in pairs({ a = dead .. "\n" .. done, b = done .. "\n" .. dead }) do
      assert.equal(2, import(queue, text).imported)
      local q = lab.client:queue(queue)
      assert.same({ "done", 1 }, { q:get("x").state, q:stats().dead })
    end
    assert.equal(4, #lab.client:tagged("t"):list())
  end)

  it("take the line of jobq show for a job that runs, is blocked, or has no handler", function()
    assert(lab.q:enqueue("job", {}, { id = "runs" }) and lab.q:enqueue("unknown", {}, { id = "unhandled" }))
    local lines = {}
    local worker = lab.client:worker({ queues = { "q" } }):handle("job", function(_, job)
      lines.runs = cli:ok({ "show", "q", "runs", "--json" })
      job:receive("wait", "go")
    end)
    assert(worker:run({ burst = true }))
    assert.equal(2, import("other", lines.runs .. cli:ok({ "show", "q", "unhandled", "--json" })).imported)
    local blocked = cli:ok({ "show", "q", "runs", "--json" })
    assert.is_nil(cli:refused(1, { "import", "third", input = blocked }):find("unknown key"))
  end)

  for _, partitions in ipairs({ 1, 3 }) do
    it(("link dead children to their ancestors in other queues, on %d partitions"):format(partitions), function()
      local client, leaves = lab.client, 0
      local function work(leaf, queues)
        local worker = client:worker({ queues = queues or { "q", "gpu" } }):handle("leaf", leaf)
        worker:handle("job", function(args, job)
          job:await("all", { args.n and { "job" } or { "leaf", {}, { queue = "gpu" } } })
        end)
        assert(worker:run({ burst = true }))
      end
      assert(lab.q:enqueue_many(Lab.numbered(6)))
      work(jobq.fatal)
      local exports = { q = cli:ok({ "export", "q" }), gpu = cli:ok({ "export", "gpu" }) }
      lab:redis("FLUSHALL")
      client = lab:connect()
      for name, text in pairs(exports) do
        assert(client:queue(name):configure({ partitions = partitions }))
        import(name, text)
      end

      assert.equal(6, client:queue("gpu"):retry_dead())
      require("jobq.core").sleep(2.1) -- The parents ask after their children, which have not run yet.
      work(error, { "q" })
      assert.equal(12, client:queue("q"):stats().blocked)
      work(function()
        leaves = leaves + 1
      end)
      local stats = client:queue("q"):stats()
      assert.same({ 6, 12, 0 }, { leaves, stats.totals.done, stats.dead })
    end)
  end
end)
