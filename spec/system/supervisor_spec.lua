local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")
local process = require("jobq.process")
local work = require("spec.support.work")

local alive, await_end, await_log = work.alive, work.await_end, work.await_log

describe("jobq work", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  local function start(processes, runtime, ...)
    return work.start(installed(lab, runtime), processes, ...)
  end

  before_each(function()
    work.write_app(lab)
  end)

  for _, runtime in ipairs({ "lua5.4", "luajit" }) do
    it("fails loops and a blocked C call as timeouts on " .. runtime .. ", and runs the next job", function()
      local supervisor = start(1, runtime)
      for i, name in ipairs({ "spin", "swallow", "block" }) do
        assert(lab.q:enqueue(name, {}, { id = name, timeout = 0.2, attempts = 1 }))
        assert(lab.q:enqueue("note", {}, { id = i }))
        assert.equal(i .. " v1 " .. runtime, lab:await_notes("ran", i)[i])
        assert.matches("^timeout", lab.q:get(name).error)
      end
      assert.matches("its handler is stuck", supervisor:output())
      await_end(lab:notes("helper"))
      assert.equal(3, lab.q:stats().dead)
    end)
  end

  for _, signal in ipairs({ "TERM", "QUIT" }) do
    it("drains on " .. signal .. ", and exits 0", function()
      local supervisor = start(2)
      assert(lab.q:enqueue("gated"))
      lab:await_notes("began")
      supervisor:signal(signal)
      await_log(supervisor, "has stopped")
      assert.falsy(supervisor:ended())
      lab:release("go")
      assert.same({ "exit", 0 }, { supervisor:wait() })
      assert.same({ 1, 1 }, { lab.q:stats().totals.done, #lab:notes("began") })
      for _, pid in ipairs(lab:notes("loaded")) do
        assert.is_false(alive(pid))
      end
    end)
  end

  it("hands back a job that is blocked past the grace period", function()
    work.write_app(lab, { grace = 0.1 })
    local supervisor = start(1)
    assert(lab.q:enqueue("block", {}, { id = "k" }))
    local helpers = lab:await_notes("helper")
    supervisor:signal("TERM")
    assert.same({ "exit", 0 }, { supervisor:wait() })
    assert.same({ "waiting", 0 }, { lab.q:get("k").state, lab.q:get("k").attempt })
    await_end(helpers)
  end)

  it("stops at once on a second INT", function()
    local supervisor = start(1)
    assert(lab.q:enqueue("gated"))
    lab:await_notes("began")
    supervisor:signal("INT")
    await_log(supervisor, "stopping")
    supervisor:signal("INT")
    assert.same({ "exit", 1 }, { supervisor:wait() })
    assert.same({ 1, 0 }, { lab.q:stats().waiting, lab.q:stats().workers })
  end)

  it("backs off while workers crash with no job", function()
    local supervisor = start(1)
    Lab.write(lab.dir .. "/app.lua", "os.exit(4)")
    assert(process.kill(tonumber(lab:notes("loaded")[1]), "KILL"))
    await_log(supervisor, "signal 9; replacing it in 0.1 s.*status 4; replacing it in 0.2 s.*in 0.4 s")
    work.write_app(lab)
    assert(lab.q:enqueue("note", {}, { id = "k" }))
    assert.same({ "k v1 lua5.4" }, lab:await_notes("ran"))
  end)

  it("does not back off for jobs that end their worker, so those behind them run", function()
    work.write_app(lab, { lease = 1 })
    for _, name in ipairs({ "exit", "note" }) do
      for n = 1, 20 do
        assert(lab.q:enqueue(name, { n = n }))
      end
    end
    local supervisor = start(2)
    lab:await_stat("dead", 20)
    lab:await_stat("done", 20)
    for pause in supervisor:output():gmatch("replacing it in ([%d.]+) s") do
      assert.is_true(tonumber(pause) < 5, supervisor:output())
    end
  end)

  for _, runtime in ipairs({ "lua5.4", "luajit" }) do
    it("unlists a dead worker and recovers its job at once on " .. runtime .. ", though the app is broken", function()
      work.write_app(lab, { lease = 600 })
      assert(lab.q:configure({ partitions = 3 }))
      assert(lab.q:enqueue("gated", {}, { id = "k" }))
      local supervisor = start(1, runtime)
      local pid = tonumber(lab:await_notes("began")[1])
      Lab.write(lab.dir .. "/app.lua", "error('half deployed')")
      assert(process.kill(pid, "KILL"))
      await_log(supervisor, "recovered 1 job of worker")
      local job = lab.q:get("k")
      assert.same({ {}, "waiting", 1 }, { lab.client:workers(), job.state, job.attempt })
      assert.matches("the worker died", job.error)
    end)
  end

  it("unlists a worker that it killed for being stuck", function()
    work.write_app(lab, { lease = 600 })
    start(1)
    assert(lab.q:enqueue("block", {}, { timeout = 0.2, attempts = 1 }))
    local replacement = tonumber(lab:await_notes("loaded", 2)[2])
    Lab.eventually(function()
      local workers = lab.client:workers()
      return #workers == 1 and workers[1].pid == replacement
    end)
    assert.equal(1, lab.q:stats().dead)
  end)

  it("replaces a worker and stops while Redis is silent", function()
    local supervisor = start(1, "lua5.4", "--redis-timeout", "1h")
    lab:await_stat("workers", 1)
    assert(process.kill(lab.server.pid, "STOP"))
    assert(process.kill(tonumber(lab:notes("loaded")[1]), "KILL"))
    lab:await_notes("loaded", 2)
    supervisor:signal("TERM")
    assert.same({ "exit", 0 }, { supervisor:wait() })
    assert.matches("killed evictor %d+: Redis did not answer in time", supervisor:output())
  end)

  it("gives up on an app that hangs while it loads", function()
    Lab.write(lab.dir .. "/app.lua", "os.execute('sleep 600')")
    local err = installed(lab):refused(1, { "work", "app.lua", "--load-timeout", "200ms" })
    assert.matches("did not load within 0.2 s.*giving up", err)
  end)

  it("leaves no worker behind after kill -9", function()
    local supervisor = start(2, "luajit")
    assert(lab.q:enqueue("gated"))
    lab:await_notes("began")
    assert.equal(2, #lab:notes("loaded"))
    supervisor:kill()
    await_end(lab:notes("loaded"))
  end)

  it("fails at once on a broken app, with Lua's message, once", function()
    local cli, worker = installed(lab), 'require("jobq").new():worker({ queues = { "q" } })'
    for source, expected in pairs({
      ["local = 1"] = "app.lua:1: <name> expected near '='",
      ["\nerror('no config')"] = "app.lua:2: no config",
      ["local worker = " .. worker] = "must end with 'return worker'",
      [worker .. ":run()"] = "app.lua:1: return the worker instead",
    }) do
      Lab.write(lab.dir .. "/app.lua", source)
      local err = cli:refused(1, { "work", "app.lua", "--processes", "4" })
      assert.equal(1, select(2, err:gsub(expected:gsub("%p", "%%%0"), "")), err)
    end
    assert.matches("cannot open none.lua", cli:refused(1, { "work", "none.lua" }))
  end)

  it("prefers the modules beside the app to all others", function()
    lab:shell(("mkdir %s/srv"):format(lab.dir))
    Lab.write(lab.dir .. "/util.lua", "return 'current directory'")
    Lab.write(lab.dir .. "/srv/util.lua", "return 'beside'")
    Lab.write(lab.dir .. "/srv/app.lua", "error('util is ' .. require('util'))")
    assert.matches("util is beside", installed(lab):refused(1, { "work", "srv/app.lua" }), 1, true)
  end)

  it("gives its workers a file's name that is not UTF-8", function()
    lab:use(lab:start_server({ requirepass = "secret" }))
    local path = Lab.write(lab.dir .. "/caf\233", "secret")
    start(1, "lua5.4", "--url", lab.server.url, "--password-file", path)
    assert(lab:connect({ password_file = path }):queue("q"):enqueue("note"))
    assert.equal(1, #lab:await_notes("ran"))
  end)

  it("gives the app its connection options, and no worker's command line the password", function()
    lab:use(lab:start_server({ requirepass = "hunter2" }))
    local url = lab.server.url:gsub("//", "//:hunter2@")
    assert.matches("NOAUTH", installed(lab):refused(1, { "work", "app.lua" }))
    local supervisor = start(1, "lua5.4", "--url", url, "--prefix", "other")
    assert(lab:connect({ url = url, prefix = "other" }):queue("q"):enqueue("note"))
    lab:await_notes("ran")
    local command_line = Lab.read("/proc/" .. lab:notes("loaded")[2] .. "/cmdline")
    assert.matches("app.lua", command_line)
    assert.not_matches("hunter2", command_line .. supervisor:output())
  end)

  it("logs one line an event, as text or JSON", function()
    for _, format in ipairs({ "text", "json" }) do
      local supervisor = start(1, "lua5.4", "--log-format", format)
      assert(lab.q:enqueue("fail", {}, { id = format, attempts = 1 }))
      await_log(supervisor, "is dead after attempt 1: two[^\n]*lines")
      supervisor:signal("TERM")
      supervisor:wait()
      for line in supervisor:output():gmatch("[^\n]+") do
        assert.not_matches("%c", line)
        assert.matches("^%d+%-%d+%-%d+T[%d:]+Z", format == "json" and json.decode(line).time or line)
      end
    end
  end)
end)
