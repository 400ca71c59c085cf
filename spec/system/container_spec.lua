-- What docs/containers.md promises.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local jobq = require("jobq")
local json = require("jobq.util.json")
local process = require("jobq.process")
local work = require("spec.support.work")

describe("for a container, jobq", function()
  local lab, installed, cli = Lab.each(before_each, after_each), Cli.installer(teardown), nil

  before_each(function()
    cli = installed(lab)
    work.write_app(lab)
  end)

  local function await_health(expected_status, pattern)
    Lab.eventually(function()
      local status, out, err = cli:run({ "health", "health" })
      return status == expected_status and (out .. err):find(pattern), out .. err
    end)
  end

  local function lacks_namespaces()
    return select(2, lab:shell("unshare --map-root-user --mount --pid --fork true")) ~= 0
  end

  it("is healthy through a long job and an outage of Redis", function()
    work.start(cli, 2, "--health-file", "health")
    assert(lab.q:enqueue("gated"))
    lab:await_notes("began")
    await_health(0, "2 of 2 workers ready")
    lab.server:kill()
    local since = core.now()
    repeat
      cli:ok({ "health", "health" })
    until json.decode(Lab.read(lab.dir .. "/health")).written_at > since + 2
  end)

  it("is not healthy while a worker is frozen or missing, or once the supervisor has stopped", function()
    local supervisor = work.start(cli, 2, "--health-file", "health")
    local pid = tonumber(lab:notes("loaded")[1])
    assert(process.kill(pid, "STOP"))
    await_health(1, "1 of 2 workers frozen")
    assert(process.kill(pid, "CONT"))
    await_health(0, "ready")
    Lab.write(lab.dir .. "/app.lua", "error('broken')")
    assert(process.kill(pid, "KILL"))
    await_health(1, "only 1 of 2 workers ready")
    work.write_app(lab)
    await_health(0, "ready")
    supervisor:signal("TERM")
    supervisor:wait()
    await_health(1, "cannot read health")
  end)

  it("is not healthy when the supervisor is frozen", function()
    local supervisor = work.start(cli, 1, "--health-file", "health")
    await_health(0, "ready")
    supervisor:signal("STOP")
    core.sleep(9)
    await_health(1, "has not written health")
  end)

  it("names a health file that cannot be written, or is something else", function()
    assert.matches("cannot write none/health", cli:refused(1, { "work", "app.lua", "--health-file", "none/health" }))
    for _, path in ipairs({ "app.lua", ".", "/dev/null" }) do
      assert.matches("is not a health file", cli:refused(1, { "health", path }))
    end
  end)

  it("runs the Containerfile's command and its health check", function()
    local text =
      Lab.read("examples/container/Containerfile"):gsub('"/tmp/', '"'):gsub('"/app/', '"'):gsub('"jobq", ', "")
    Lab.write(lab.dir .. "/app.lua", Lab.read("examples/app.lua"))
    cli:start(json.decode(text:match("\nCMD ([^\n]*)")))
    Lab.eventually(function()
      return cli:run(json.decode(text:match("\nHEALTHCHECK [^\n]- CMD ([^\n]*)"))) == 0
    end)
    assert.matches("user 42", cli:ok({ "enqueue", "reports", "render", '{"user": 42}', "--wait" }))
  end)

  it("drains on QUIT as process 1", function()
    if lacks_namespaces() then
      return pending("this user cannot create namespaces")
    end
    local under = { "unshare", "--map-root-user", "--pid", "--kill-child" }
    local outer = cli:start({ "work", "app.lua", "--processes", "1", under = under })
    assert(lab.q:enqueue("gated"))
    lab:await_notes("began")
    assert(process.kill(tonumber(Lab.read(("/proc/%d/task/%d/children"):format(outer.pid, outer.pid))), "QUIT"))
    work.await_log(outer, "supervisor%[1%] stopping")
    lab:release("go")
    assert.same({ "exit", 0 }, { outer:wait() })
    assert.equal(1, lab.q:stats().totals.done)
  end)

  it("starts no more processes than cpu.max allows", function()
    if lacks_namespaces() then
      return pending("this user cannot create namespaces")
    end
    local cores = process.cores()
    for limit, expected in pairs({
      ["20000 100000"] = 1,
      ["100000 100000"] = 1,
      ["150000 100000"] = math.min(2, cores),
      ["900000000 100000"] = cores,
      ["max 100000"] = cores,
    }) do
      -- The mount is private to the new namespace.
      local script = ('mount -t tmpfs none /sys/fs/cgroup && echo %s >/sys/fs/cgroup/cpu.max && exec "$@"'):format(
        limit
      )
      local under = { "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh" }
      local err = cli:refused(1, { "work", "none.lua", under = under })
      assert.equal(expected, tonumber(err:match("starting (%d+) worker")), err)
    end
  end)

  it("keeps to a CPU limit of cgroup version 1", function()
    for quota, expected in pairs({ ["50000"] = 1, ["-1"] = require("jobq.process").cores() }) do
      local script = "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/cpu && (cd /sys/fs/cgroup/cpu && "
        .. ('echo %s >cpu.cfs_quota_us && echo 100000 >cpu.cfs_period_us) && exec "$@"'):format(quota)
      local under = { "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh" }
      local err = cli:refused(1, { "work", "none.lua", under = under })
      assert.equal(expected, tonumber(err:match("starting (%d+) worker")), err)
    end
  end)

  it("raises its soft limit of descriptors to the hard one", function()
    local app = Lab.write(lab:path(), [[error("limit " .. require("jobq.core").descriptor_limit(), 0)]])
    local under = { "sh", "-c", 'ulimit -S -n 256 && ulimit -H -n 2000 && exec "$@"', "sh" }
    assert.matches("limit 2000", (cli:refused(1, { "work", app, under = under })))
  end)

  it("is built in a format that keeps its health check", function()
    assert.matches("podman build %-%-format docker ", Lab.read("examples/container/Containerfile"))
  end)

  it("prints its version", function()
    assert.matches("^%d+%.%d+%.%d+$", jobq.version)
    assert.equal("jobq " .. jobq.version .. "\n", cli:ok({ "--version" }))
  end)
end)
