local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local process = require("jobq.process")
local work = require("spec.support.work")

local alive, await_log = work.alive, work.await_log
local HANG = [[io.stderr:write("hanging\n") os.execute("sleep 600")]]
local RELOAD = { "reload", "--pid-file", "jobq.pid" }

describe("a reload", function()
  local lab, installed, cli = Lab.each(before_each, after_each), Cli.installer(teardown), nil

  before_each(function()
    cli = installed(lab)
    work.write_app(lab)
  end)

  local function start(processes, ...)
    return work.start(cli, processes, "--pid-file", "jobq.pid", ...)
  end

  local function deploy(source)
    Lab.write(lab.dir .. "/app.lua", source)
  end

  local function running_version()
    local count = #lab:notes("ran") + 1
    assert(lab.q:enqueue("note", { n = count }))
    return lab:await_notes("ran", count)[count]:match(" (%S+)")
  end

  it("on HUP replaces the workers, and keeps them if the new app is broken", function()
    local supervisor = start(2)
    local old = lab:notes("loaded")
    deploy("error('half deployed')")
    supervisor:signal("HUP")
    await_log(supervisor, "half deployed.*reload failed, and the running workers stay")
    assert.is_true(alive(old[1]) and alive(old[2]))
    work.write_app(lab, { version = "v2" })
    supervisor:signal("HUP")
    await_log(supervisor, "reloaded")
    assert.matches("reload failed.*is ready.*has stopped.*reloaded", supervisor:output())
    assert.is_false(alive(old[1]) or alive(old[2]))
    assert.same({ "v2", 4 }, { running_version(), #lab:notes("loaded") })
  end)

  it("onto a release that cannot reach Redis keeps the workers that can, and else goes ahead", function()
    local supervisor = start(2)
    lab:await_stat("workers", 2)
    deploy((work.app({ version = "v2" }):gsub("jobq.new%(%)", ('jobq.new({ url = "unix://%s" })'):format(lab:path()))))
    assert.matches("cannot reach Redis, though the running one can: cannot connect", (cli:refused(1, RELOAD)))
    deploy((work.app():gsub("jobq.new%(%)", ('jobq.new({ url = "redis://127.0.0.1:%d/99" })'):format(lab.server.port))))
    assert.matches("DB index is out of range", (cli:refused(1, RELOAD)))
    assert.equal("v1", running_version())
    lab.server:kill()
    await_log(supervisor, "will keep trying", 2)
    work.write_app(lab, { version = "v3" })
    cli:ok(RELOAD)
    lab.server:restart()
    assert.equal("v3", running_version())
  end)

  it("interrupts a job once at most", function()
    work.write_app(lab, { grace = 0.3 })
    start(6)
    local old = " " .. table.concat(lab:notes("loaded"), " ") .. " "
    for n = 1, 3 do
      assert(lab.q:enqueue("sleep", { n = n }))
    end
    lab:await_notes("began", 3)
    cli:ok(RELOAD)
    local began = lab:await_notes("began", 6)
    assert.equal(6, #began)
    for i = 4, 6 do
      assert.not_matches(" " .. began[i] .. " ", old)
    end
  end)

  it("gives up on a release that hangs while it loads", function()
    start(1, "--load-timeout", "5")
    deploy(HANG)
    assert.matches("the app did not load within 5 s", cli:refused(1, RELOAD))
    assert.equal("v1", running_version())
  end)

  it("that hangs is replaced by the next one", function()
    local supervisor = start(2, "--load-timeout", "1h")
    deploy(HANG)
    local first = cli:start(RELOAD)
    await_log(supervisor, "hanging")
    assert.equal("v1", running_version())
    work.write_app(lab, { version = "v3" })
    supervisor:signal("HUP")
    assert.same({ "exit", 1 }, { first:wait() })
    assert.matches("a later reload replaced it", first:output())
    await_log(supervisor, "reloaded")
    assert.equal("v3", running_version())
  end)

  it("replaces a first load that hangs", function()
    deploy(HANG)
    await_log(cli:start({ "work", "app.lua", "--pid-file", "jobq.pid", "--load-timeout", "1h" }), "hanging")
    work.write_app(lab)
    cli:ok(RELOAD)
    assert.equal("v1", running_version())
  end)

  for _, runtime in ipairs({ "lua5.4", "luajit" }) do
    it("by jobq reload on " .. runtime .. " ends with the load's error, or once the old workers have gone", function()
      cli = installed(lab, runtime)
      local supervisor = start(2)
      local old = lab:notes("loaded")
      deploy("\nerror('no config \\27[2J')")
      local err = cli:refused(1, { "reload", "--pid", tostring(supervisor.pid) })
      assert.matches("app.lua:2: no config \\x1b[2J", err, 1, true)

      assert(lab.q:enqueue("gated"))
      lab:await_notes("began")
      work.write_app(lab, { version = "v2" })
      local reload = cli:start(RELOAD)
      await_log(supervisor, "has stopped")
      assert.falsy(reload:ended())
      lab:release("go")
      assert.same({ "exit", 0 }, { reload:wait() })
      assert.is_false(alive(old[1]) or alive(old[2]))
      assert.same({ "v2", 4, 1 }, { running_version(), #lab:notes("loaded"), #lab:notes("began") })
    end)
  end

  it("fails when the supervisor stops or dies meanwhile, or the wait is over", function()
    for signal, message in pairs({ TERM = "is stopping", KILL = "ended during the reload" }) do
      work.write_app(lab)
      local supervisor = start(1)
      deploy([[io.stderr:write("hanging\n") require("jobq.core").sleep(600)]])
      assert.matches("goes on", cli:refused(1, { "reload", "--pid-file", "jobq.pid", "--wait-timeout", "50ms" }))
      await_log(supervisor, "hanging")
      local reload = cli:start(RELOAD)
      await_log(supervisor, "hanging", 2)
      supervisor:signal(signal)
      assert.same({ "exit", 1 }, { reload:wait() })
      assert.matches(message, reload:output())
      supervisor:wait()
    end
  end)

  it("has a pid file for as long as the supervisor runs, which a second one cannot take", function()
    local supervisor, path = start(1), lab.dir .. "/jobq.pid"
    assert.matches("which is running", cli:refused(1, { "work", "app.lua", "--pid-file", "jobq.pid" }))
    assert.equal(supervisor.pid .. "\n", Lab.read(path))
    supervisor:signal("TERM")
    supervisor:wait()
    assert.matches("cannot read jobq.pid", cli:refused(1, RELOAD))
    local err = cli:refused(1, { "work", "app.lua", "--pid-file", "none/jobq.pid" })
    assert.matches("cannot write none/jobq.pid: No such file", err)
  end)

  it("harms no other process, and names what is wrong with its flags", function()
    local bystander = lab:spawn({ "sleep", "600" })
    Lab.write(lab.dir .. "/jobq.pid", " " .. bystander.pid .. "\r\n")
    assert.matches("is not a supervisor", cli:refused(1, RELOAD))
    assert.is_true(not bystander:ended() and process.kill(bystander.pid, "NONE"))
    Lab.write(lab.dir .. "/jobq.pid", "-1\n")
    assert.matches("does not hold a process id", cli:refused(1, RELOAD))
    assert.matches("either --pid or --pid-file", cli:refused(2, { "reload" }), 1, true)
    assert.matches("whole number", cli:refused(2, { "reload", "--pid", "0" }))
  end)

  it("by the systemd unit's commands follows a symbolic link that a deploy has switched", function()
    local unit = Lab.read("examples/systemd/jobq-worker.service")
    local function command(setting, main_pid)
      local words = {}
      for word in unit:match("\n" .. setting .. "=%S+ ([^\n]*)"):gmatch("%S+") do
        words[#words + 1] = word == "$MAINPID" and tostring(main_pid) or word:gsub("^/srv/app", lab.dir)
      end
      return words
    end
    local function release(version)
      lab:shell(("cd %s && mkdir %s && ln -sfn %s current"):format(lab.dir, version, version))
      Lab.write(lab.dir .. "/current/app.lua", "return require('handlers')")
      Lab.write(lab.dir .. "/current/handlers.lua", work.app({ version = version }))
    end
    assert.matches("\nWorkingDirectory=/srv/app\n", unit)
    release("v1")
    local supervisor = cli:start(command("ExecStart"))
    assert.equal("v1", running_version())
    release("v2")
    cli:ok(command("ExecReload", supervisor.pid))
    assert.equal("v2", running_version())
  end)
end)
