local Lab = require("spec.support.lab")
local blocking = require("jobq.runtime.blocking")
local core = require("jobq.core")
local system = require("jobq.process")
local jobq = require("jobq")
local servers = require("spec.support.servers")

local numbered = Lab.numbered

describe("a lost reply", function()
  local lab = Lab.each(before_each, after_each)
  local proxy, q

  before_each(function()
    assert(lab.q:configure({}))
    proxy = lab:proxy()
    q = lab:connect({ url = proxy.url }):queue("q")
  end)

  for name, options in pairs({ default = {}, none = { dedup = 0 }, off = { dedup = false } }) do
    it("to an enqueue gives one job and the first status, with dedup " .. name, function()
      proxy.order("drop needle")
      assert.equal("queued", select(2, q:enqueue("needle", {}, options)))
      assert.same({ 1, 1, 0 }, { proxy.cuts(), lab.q:stats().waiting, lab.q:stats().totals.duplicates })
    end)
  end

  it("to a bulk enqueue, a cancel or a retry gives the first answer", function()
    proxy.order("halve needle")
    local _, statuses = q:enqueue_many({ { "needle", {}, { id = "needle" } }, { "needle", {}, { id = "needle" } } })
    assert.same({ "queued", "duplicate" }, statuses)
    lab:drain(jobq.fatal)
    proxy.order("drop needle")
    assert.is_true(q:retry("needle"))
    proxy.order("drop needle")
    assert.is_true(q:cancel("needle"))
    assert.equal(3, proxy.cuts())
  end)

  it("that cannot be asked for again is `unknown`, with the id", function()
    local hasty = lab:connect({ timeout = 0.3 }):queue("q")
    for _, call in ipairs({ "enqueue", "enqueue_many" }) do
      Lab.eventually(function()
        return hasty:stats()
      end)
      assert(system.kill(lab.server.pid, "STOP"))
      local result = { hasty[call](hasty, call == "enqueue" and "job" or { { "job" } }) }
      assert(system.kill(lab.server.pid, "CONT"))
      local id = hasty:id("job")
      local expected = call == "enqueue" and { "unknown", id } or { "unknown", { id }, { "unknown" } }
      assert.same(expected, { result[3], result[4], result[5] })
    end
  end)

  -- A first fetch wants one job and needs one. A report has a letter for each job, here "d" for one that is done.
  for name, pattern in pairs({
    ["a fetch"] = "\195\194\1\1",
    ["a trim"] = "\161d\194",
    ["a failure report"] = "went wrong",
    ["a read of details"] = "HGETALL",
  }) do
    it("to " .. name .. " strands no job, and counts each attempt once", function()
      assert(lab.q:enqueue_many(numbered(300, { backoff = 0 })))
      proxy.order("drop " .. pattern:gsub("[\r\n]", "%%s"))
      local worker, runs, retries = lab:connect({ url = proxy.url }):worker({ queues = { "q" } }), 0, 0
      worker:handle("job", function(args, job)
        runs = runs + 1
        return args.n ~= 7 or job.attempt == 2, "went wrong"
      end)
      worker:on("retry", function()
        retries = retries + 1
      end)
      assert.equal(301, worker:run({ burst = true }))
      local stats = lab.q:stats()
      assert.same({ 1, 301, 1 }, { proxy.cuts(), runs, retries })
      assert.same({ 300, 1, 0, 0 }, { stats.totals.done, stats.totals.retried, stats.running, stats.waiting })
    end)
  end
end)

describe("Redis", function()
  local lab = Lab.each(before_each, after_each)

  it("being down is `unavailable`, and work resumes unaided after its restart", function()
    lab:use(lab:start_server({ appendonly = "yes", appendfsync = "always" }))
    local worker = lab:worker([[note("start", job.id) await("go")]])
    assert(lab.q:enqueue_many({ { "job", {}, { id = "a" } }, { "job", {}, { id = "b" } } }))
    lab:await_notes("start")
    lab.server:kill()
    local hasty = lab:connect({ timeout = 0.2 })
    assert.equal("unavailable", (Lab.code(hasty:queue("q"):enqueue("job"))))
    assert.equal("unavailable", (Lab.code(hasty:worker({ queues = { "q" } }):run({ burst = true }))))
    lab:release("go")
    Lab.eventually(function()
      return worker:output():find("cannot work")
    end)
    lab.server:restart()
    assert(lab.q:enqueue("job", {}, { id = "c" }))
    lab:await_stat("done", 3)
    assert.same({ "a", "b", "c" }, lab:notes("start"))
    assert.equal(1, select(2, worker:output():gsub("answering again", "")))
  end)

  it("killed while it writes a fetch to its append-only file loses no job, if the file is then rewritten", function()
    lab:use(lab:start_server({ appendonly = "yes", appendfsync = "always" }))
    assert(lab.q:enqueue_many({ { "job", {}, { id = "a" } }, { "job", {}, { id = "b" } } }))
    local first = lab:worker([[note("start", job.id) await("go")]])
    lab:await_notes("start")
    lab.server:kill()
    first:kill()
    local path = lab:shell("find " .. lab.server.dir .. " -type f -name '*.aof'"):match("%S+")
    local whole = Lab.read(path)
    Lab.write(path, whole:sub(1, assert(whole:match("\nLPOP\r\n.-\r\n%*%d+\r\n()")) + 1))

    lab.server:restart()
    servers.rewrite_aof(lab.server)
    assert(lab.q:enqueue("job", {}, { id = "c" }))
    lab.server:kill()
    lab.server:restart()
    local ran = {}
    local worker = lab.client:worker({ queues = { "q" } }):handle("job", function(_, job)
      ran[#ran + 1] = job.id
    end)
    assert(worker:run({ burst = true }))
    assert.same({ "a", "b", "c" }, ran)
  end)

  it("coming back empty, or a connection going silent, does not stop a worker", function()
    local proxy = lab:proxy()
    lab:worker([[note("job", job.id)]], { client = { url = proxy.url, timeout = 0.5 } })
    lab:await_stat("workers", 1)
    proxy.order("silence")
    assert(lab.q:enqueue("job", {}, { id = "a" }))
    lab:await_stat("done", 1)
    lab.server:restart()
    assert(lab.q:enqueue("job", {}, { id = "b" }))
    assert.same({ "a", "b" }, lab:await_notes("job", 2))
    assert.same({ "q" }, lab.client:queues())
  end)

  it("hanging up right behind a reply is noticed before the next send", function()
    local deadline = core.now() + 30
    local socket = assert(blocking.open("127.0.0.1", lab.server.port, deadline))
    assert(socket:send(core.command({ "QUIT" }), deadline))
    Lab.eventually(function()
      return Lab.read("/proc/net/tcp"):find((":%04X 08 "):format(lab.server.port)) -- CLOSE_WAIT
    end)
    assert.same({ "+OK\r\n", false }, { socket:receive(deadline), socket:reusable() })
    socket:close()
  end)

  it("flushing its scripts and functions causes no error, loss, repeat or change of order", function()
    local flusher = lab:lua([[
      local loader, server = require("spec.support.loader"), { socket = ]] .. ("%q"):format(lab.server.socket) .. [[ }
      local function count_runs()
        return require("spec.support.servers").info(server, "commandstats", "cmdstat_time")
      end
      while true do -- A flush right behind every load would let nothing run, so each waits for a call that has.
        loader.flush(server)
        note("flush", "")
        local before = count_runs()
        repeat core.sleep(0.01) until count_runs() ~= before
      end
    ]])
    lab:await_notes("flush")
    local ids = assert(lab.q:enqueue_many(numbered(20000)))
    assert.same(ids, lab:drain())
    flusher:kill()
    assert.is_true(#lab:notes("flush") > 3)
    assert.same({}, lab.logs)
  end)

  it("being full refuses enqueues and leaves no key, while everything else works", function()
    assert(lab.q:enqueue_many(numbered(300, { attempts = 2, backoff = 0, keep = 60 })))
    assert(lab.q:enqueue_many({ { "job", {}, { delay = 100 } }, { "job", {}, { id = "k", priority = -1 } } }))
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    local function lasting_keys()
      return lab:redis(
        "EVAL",
        "return #redis.call('KEYS', '*') - #redis.call('KEYS', '*:job:*') - #redis.call('KEYS', '*receipt*')",
        0
      )
    end
    local before = lasting_keys()
    assert.equal("full", (Lab.code(lab.q:enqueue("new", {}, { id = "new" }))))
    assert.equal("full", (Lab.code(lab.client:queue("other"):enqueue("new"))))
    local _, _, code, _, statuses = lab.q:enqueue_many({ { "new", {}, { id = "new" } } })
    assert.same({ "full", { false }, before, {} }, { code, statuses, lasting_keys(), lab:keys("*new*") })

    assert.is_true(lab.q:cancel("k"))
    local ids = lab:drain(function(args, job)
      assert(job:progress(1))
      return args.n > 10, "fails"
    end)
    assert.same({ 310, 10, 290 }, { #ids, lab.q:stats().dead, lab.q:stats().totals.done })
    assert.is_true(lab.q:retry(ids[1]))
    assert.same({ 1, 1, 9 }, { lab.q:purge("waiting"), lab.q:purge("delayed"), (lab.q:purge("dead")) })
  end)

  it("evicting a job's details gets a warning and a count, and no handler runs without them", function()
    lab:redis("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    local ids = assert(lab.q:enqueue_many(numbered(200)))
    lab:redis("DEL", "jobq:{q}:jobDetails:" .. ids[1], "jobq:{q}:jobDetails:" .. ids[150])
    assert.equal(198, #lab:drain(function(args)
      assert(args.n)
    end))
    assert.same({ 198, 2 }, { lab.q:stats().totals.done, lab.q:stats().totals.lost })
    assert.matches("warn: .*maxmemory%-policy allkeys%-lru", lab:logged())
    assert.matches("warn: job " .. ids[150] .. " of queue q is lost", lab:logged())
  end)

  it("evicting details that are then enqueued again runs the job once", function()
    local ids = assert(lab.q:enqueue_many(numbered(200, { dedup = 0 })))
    lab:redis("DEL", "jobq:{q}:jobDetails:" .. ids[199])
    assert.equal("queued", select(2, lab.q:enqueue("job", { n = 199 })))
    assert.same(ids, lab:drain())
    assert.equal(1, lab.q:stats().totals.lost)
  end)

  it("evicting a dead worker's lease strands no job", function()
    assert(lab.q:enqueue("job", {}, { id = "k" }))
    local worker = lab:worker([[note("start", job.id) await("never")]])
    lab:await_notes("start")
    worker:kill()
    lab:redis("DEL", "jobq:{q}:leases", lab:keys("*:lease:*")[1])
    assert.same({ "k" }, lab:drain(nil, { max_jobs = 1 }))
  end)

  for _, workers in ipairs({ 1, 2 }) do
    it(("listing ids twice in large batches runs each once, on %d workers"):format(workers), function()
      local ids = assert(lab.q:enqueue_many(numbered(6000)))
      for _, pair in ipairs({ { 2000, 2001 }, { 3000, 3900 }, { 4000, 5500 } }) do
        lab:redis("LINSERT", "jobq:{q}:queue", "AFTER", ids[pair[2]], ids[pair[1]])
      end
      for _ = 1, workers do
        lab:worker([[note("job", job.id)]])
      end
      lab:await_stat("lost", 3)
      local stats = lab:await_stat("done", 6000)
      assert.same({ 6000, 0, 0 }, { #lab:notes("job"), stats.waiting, stats.running })
    end)
  end

  it("gives each child of a fork its own connection and its own receipts", function()
    local source = [[
      local C, q = require("ffi").C, require("jobq").new({ url = %q }):queue("q")
      require("ffi").cdef("int fork(void); int wait(int *status);")
      assert(q:enqueue("before"))
      local process = (C.fork() == 0 and 1 or 0) + (C.fork() == 0 and 2 or 0)
      for n = 1, 200 do
        assert(select(2, q:enqueue("job", { process = process, n = n })) == "queued")
      end
      while C.wait(nil) > 0 do end
    ]]
    local process = lab:spawn({ "luajit", "-e", source:format(lab.server.url) })
    assert.same({ "exit", 0 }, { process:wait() })
    assert.same({ "", 801 }, { process:output(), lab.q:stats().waiting })
  end)
end)
