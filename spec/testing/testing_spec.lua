local Lab = require("spec.support.lab")
local jobq = require("jobq")
local testing = require("jobq.testing")

describe("jobq.testing.server", function()
  local lab = Lab.each(before_each, after_each, true)

  local function is_gone(pid, dir)
    return not Lab.read("/proc/" .. pid .. "/stat"):find("%) [^Z]") and not os.rename(dir, dir)
  end

  it("leaves nothing behind when it is stopped", function()
    local server = testing.server()
    local pid = server.pid
    assert(jobq.new({ url = server.url }):queue("q"):enqueue("job"))
    assert.is_true(server:stop() and server:stop())
    assert.is_true(is_gone(pid, server.dir))
  end)

  local KILL = "require('jobq.process').kill(core.pid(), 'KILL')"
  for name, ending in pairs({ returns = "", exits = "os.exit(1)", ["is killed"] = KILL }) do
    it("leaves nothing behind when its process " .. name, function()
      lab:lua("local s = require('jobq.testing').server() note('server', s.pid, s.dir) " .. ending):wait()
      local pid, dir = lab:notes("server")[1]:match("(%d+) (.*)")
      assert.is_true(Lab.eventually(function()
        return is_gone(pid, dir)
      end))
    end)
  end

  it("stops in a process that ignores signals, as one under nohup does", function()
    local ignoring = { "/bin/sh", "-c", [[trap '' HUP INT TERM USR1; exec "$@"]], "sh", Lab.LUA }
    lab:lua(
      "local s = require('jobq.testing').server() local pid = s.pid s:stop() note('stopped', pid, s.dir)",
      ignoring
    )
    assert.is_true(is_gone(lab:await_notes("stopped")[1]:match("(%d+) (.*)")))
  end)

  it("says why it could not start", function()
    assert.error_matches(function()
      testing.server({ config = { ["no-such-directive"] = 1 } })
    end, "no%-such%-directive")
    assert.error_matches(function()
      testing.server({ command = "no-such-server" })
    end, "is it installed")
  end)
end)

describe("jobq.testing.call", function()
  local worker

  before_each(function()
    worker = jobq.new({ url = "unix:///nowhere" }):worker({ queues = { "q" } })
  end)

  it("runs a handler through the real encoding and the middleware", function()
    worker:use(function(job, run)
      return { job.queue, job.attempt, job:progress(1), job:cancelled(), run() }
    end)
    worker:handle("job", function(args)
      return { getmetatable(args.t) == nil, args.t }
    end)
    local result = testing.call(worker, "job", { t = setmetatable({ 1 }, {}) }, { attempt = 2 })
    assert.same({ "q", 2, true, false, { true, { 1 } } }, result)
    assert.equal("invalid", (Lab.code(testing.call(worker, "job", { f = print }))))
  end)

  it("tells the ways of not succeeding apart", function()
    worker:handle("job", function(args)
      return args.fatal and jobq.fatal("no") or args.later and jobq.later(5) or error("boom", 0)
    end)
    assert.same({ "failed", "boom" }, { Lab.code(testing.call(worker, "job")) })
    assert.same({ "fatal", "no" }, { Lab.code(testing.call(worker, "job", { fatal = true })) })
    assert.same({ "later", 5 }, { select(3, testing.call(worker, "job", { later = true })) })
    assert.equal("failed", (Lab.code(testing.call(worker, "unknown"))))
  end)
end)
