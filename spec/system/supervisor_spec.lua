local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")

local APP = [[
local jobq, core = require("jobq"), require("jobq.core")
local function note(...)
  local ledger = assert(io.open("ledger", "a"))
  ledger:write(table.concat({ ... }, " ") .. "\n")
  ledger:close()
end
local worker = jobq.new():worker({ queues = { "q" }, lease = 5, grace = GRACE })
worker:handle("note", function(_, job) note("ran", job.id, "VERSION", jit and "luajit" or "lua5.4") end)
worker:handle("gated", function()
  note("began", core.pid())
  while not os.rename("go", "go") do core.sleep(0.005) end
end)
worker:handle("spin", function() while true do end end)
worker:handle("swallow", function() while true do pcall(function() while true do end end) end end)
worker:handle("block", function() os.execute("echo helper $$ >>ledger; exec sleep 600") end)
worker:handle("exit", function() os.exit(3) end)
worker:handle("fail", function() error("two\nlines\27[2J", 0) end)
note("loaded", core.pid())
return worker
]]

local function alive(pid)
  return Lab.read("/proc/" .. pid .. "/stat"):find("%) [^Z]") ~= nil
end

local function await_end(pids)
  for _, pid in ipairs(pids) do
    Lab.eventually(function()
      return not alive(pid), pid .. " is alive"
    end)
  end
end

local function await_log(process, pattern, count)
  Lab.eventually(function()
    return select(2, process:output():gsub(pattern, "")) >= (count or 1), process:output()
  end)
end

describe("jobq work", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  local function write_app(version, grace)
    Lab.write(lab.dir .. "/app.lua", (APP:gsub("%u+", { VERSION = version or "v1", GRACE = grace or 60 })))
  end

  local function start(processes, runtime, ...)
    local supervisor = installed(lab, runtime):start({ "work", "app.lua", "--processes", tostring(processes), ... })
    await_log(supervisor, "is ready", processes)
    return supervisor
  end

  before_each(function()
    write_app()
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

  it("drains on TERM, and exits 0", function()
    local supervisor = start(2)
    assert(lab.q:enqueue("gated"))
    lab:await_notes("began")
    supervisor:signal("TERM")
    await_log(supervisor, "has stopped")
    assert.falsy(supervisor:ended())
    lab:release("go")
    assert.same({ "exit", 0 }, { supervisor:wait() })
    assert.same({ 1, 1 }, { lab.q:stats().totals.done, #lab:notes("began") })
    for _, pid in ipairs(lab:notes("loaded")) do
      assert.is_false(alive(pid))
    end
  end)

  it("hands back a job that is blocked past the grace period", function()
    write_app("v1", 0.1)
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
  end)

  it("replaces workers one by one on HUP, and keeps them if the new app is broken", function()
    local supervisor = start(2)
    local old = lab:notes("loaded")
    Lab.write(lab.dir .. "/app.lua", "error('half deployed')")
    supervisor:signal("HUP")
    await_log(supervisor, "half deployed.*reload failed")
    assert.is_true(alive(old[1]) and alive(old[2]))
    write_app("v2")
    supervisor:signal("HUP")
    await_log(supervisor, "reloaded")
    assert.matches("reload failed.*is ready.*has stopped.*is ready.*has stopped.*reloaded", supervisor:output())
    assert.is_false(alive(old[1]) or alive(old[2]))
    assert(lab.q:enqueue("note", {}, { id = "k" }))
    assert.same({ "k v2 lua5.4" }, lab:await_notes("ran"))
    assert.equal(4, #lab:notes("loaded"))
  end)

  it("replaces a worker that crashes, backing off while it keeps crashing", function()
    local supervisor = start(1)
    Lab.write(lab.dir .. "/app.lua", "os.exit(4)")
    assert(lab.q:enqueue("exit", {}, { attempts = 1 }))
    await_log(supervisor, "status 3; replacing it in 0.1 s.*status 4; replacing it in 0.2 s.*in 0.4 s")
    write_app()
    assert(lab.q:enqueue("note", {}, { id = "k" }))
    assert.same({ "k v1 lua5.4" }, lab:await_notes("ran"))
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
