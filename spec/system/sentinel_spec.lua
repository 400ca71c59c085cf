local Lab = require("spec.support.lab")
local Sentinel = require("spec.support.sentinel")
local certificates = require("spec.support.certificates")
local process = require("jobq.process")
local grant = require("spec.support.grant")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")
local to_source = require("spec.support.to_source")
local tour = require("spec.support.tour")

describe("Sentinel", function()
  local lab = Lab.each(before_each, after_each, true)

  local function waiting_on(server)
    return servers.must(server, "LLEN", "jobq:{q}:queue")
  end

  it("is followed by a blocked worker and a writing producer when primary and replica swap", function()
    local watched = Sentinel.start(lab, { sentinels = 1, down_after = 30 })
    local options = merged(watched.options, { replicas = 1 })
    lab:worker([[note("job", job.id)]], { client = options })
    local q = lab:connect(watched.options):queue("q")
    lab:await_stat("workers", 1, q)
    local producer = lab:lua(([[
      local q = jobq.new(%s):queue("q")
      for n = 1, math.huge do
        local id, _, code = q:enqueue("job", { n = n })
        note(id and "confirmed" or code, id or "")
        core.sleep(0.005)
      end
    ]]):format(to_source(options)))
    for _ = 1, 2 do
      lab:await_notes("confirmed", #lab:notes("confirmed") + 20)
      watched:failover()
      watched:rejoin()
    end
    lab:await_notes("confirmed", #lab:notes("confirmed") + 20)
    producer:kill()
    Lab.eventually(function()
      local ran = "\n" .. table.concat(lab:notes("job"), "\n")
      for _, id in ipairs(lab:notes("confirmed")) do
        if not ran:find("\n" .. id, 1, true) then
          return false, id .. " has not run"
        end
      end
      return true
    end)
  end)

  it("is followed while the old primary still takes writes, by the renewer of a computing handler too", function()
    local watched = Sentinel.start(lab, { sentinels = 1, down_after = 30 })
    local q = lab:connect(merged(watched.options, { replicas = 1 })):queue("q")
    local body = [[note("start", job.id) repeat until os.rename(DIR .. "/gate", DIR .. "/gate") or core.sleep(0.01)]]
    assert(q:enqueue("slow"))
    lab:worker(body, { client = watched.options, lease = 3 })
    lab:await_notes("start")
    servers.await_sync(watched.primary, watched.replica)
    watched:failover()

    local function expiry()
      return servers.must(watched.primary, "ZRANGE", "jobq:{q}:leases", 0, 0, "WITHSCORES")[2]
    end
    local inherited, plain = expiry(), lab:connect(watched.options):queue("q")
    Lab.eventually(function()
      return expiry() ~= inherited
    end)
    assert(plain:enqueue("quick"))
    assert.same({ 1, 0 }, { waiting_on(watched.primary), waiting_on(watched.replica) })
    assert.equal("master", servers.must(watched.replica, "ROLE")[1])
    lab:release("gate")
    assert.equal(0, lab:await_stat("done", 2, q).totals.retried)
    assert.equal(2, #lab:notes("start"))
  end)

  it("replaces a crashed primary, over TLS, with passwords and the documented ACL", function()
    local certs = certificates(lab)
    local config = { requirepass = "admin", masterauth = "admin" }
    local watched = Sentinel.start(lab, { certs = certs, config = config, password = "watcher", down_after = 2 })
    grant(watched.primary, "Sentinel", "`replicas")
    grant(watched.replica, "Sentinel", "`replicas")
    local options = merged(watched.options, { url = "rediss://jobq:s3cret@", replicas = 1 })
    tour(lab:connect(options), "tour")
    local id = assert(lab:connect(options):queue("q"):enqueue("before"))
    options.replicas = nil
    local q = lab:connect(options):queue("q")
    assert(q:pause())
    lab:worker([[note("job", job.id)]], { client = options })
    lab:await_stat("workers", 1, q)
    servers.await_sync(watched.primary, watched.replica)
    assert.same({}, servers.must(watched.primary, "ACL", "LOG"))

    watched.sentinels[1]:kill()
    watched.primary:kill()
    assert(q:resume()) -- one call spans the failover
    assert.same({ id }, lab:await_notes("job"))

    options.sentinel = { name = "main", nodes = { watched.sentinels[2].address }, password = "hunter2" }
    local code, message = Lab.code(lab:connect(options):queue("q"):stats())
    assert.equal("auth", code)
    assert.matches("^the Sentinel at [%d.:]+ refused the login: wrong user name or password$", message)
  end)

  it("replaces a primary that has gone silent, within one call", function()
    local watched = Sentinel.start(lab, { sentinels = 1 })
    lab:worker([[note("job", job.name)]], { client = merged(watched.options, { timeout = 1 }) })
    lab:await_stat("workers", 1, lab:connect(watched.options):queue("q"))
    Lab.eventually(function()
      return servers.must(watched.sentinels[1], "SENTINEL", "replicas", "main")[1]
    end)
    assert(process.kill(watched.primary.pid, "STOP"))
    assert(lab:connect(watched.options):queue("q"):enqueue("after"))
    assert.same({ "after" }, lab:await_notes("job"))
  end)

  it("is asked again when the primary answers MISCONF", function()
    local watched = Sentinel.start(lab, { sentinels = 1, down_after = 30 })
    local q, old = lab:connect(watched.options):queue("q"), watched.primary
    assert(q:enqueue("before"))
    servers.await_sync(old, watched.replica)
    servers.must(old, "CONFIG", "RESETSTAT")
    lab:shell(("rm -f %s/dump.rdb && mkdir %s/dump.rdb"):format(old.dir, old.dir)) -- No snapshot can be written.
    servers.must(old, "CONFIG", "SET", "save", "3600 1")
    servers.must(old, "BGSAVE")
    Lab.eventually(function()
      return select(2, Lab.ask(old, "PING"))
    end)
    local options = to_source(merged(watched.options, { timeout = 60 }))
    local producer = lab:lua(([[note("status", select(2, jobq.new(%s):queue("q"):enqueue("after")))]]):format(options))
    Lab.eventually(function()
      return servers.must(old, "INFO", "commandstats"):find("cmdstat_eval%a*:[^\n]*_calls=[1-9]")
    end)
    watched:failover()
    producer:wait()
    assert.same({ "queued" }, lab:notes("status"))
    assert.equal(2, waiting_on(watched.primary))
  end)

  it("gets past Sentinels that are down, silent or out of date, and does without any once it knows", function()
    local stale, watched = Sentinel.start(lab, { sentinels = 1 }), Sentinel.start(lab, { sentinels = 1 })
    local down, silent = servers.server(lab), servers.server(lab)
    down:kill()
    assert(process.kill(silent.pid, "STOP"))
    servers.must(stale.sentinels[1], "SENTINEL", "SET", "main", "down-after-milliseconds", 600000)
    servers.follow(stale.primary, watched.primary)
    local nodes = { down.address, silent.address, stale.sentinels[1].address, watched.sentinels[1].address }
    local q = lab:connect({ sentinel = { name = "main", nodes = nodes }, timeout = 4 }):queue("q")
    assert(q:enqueue("first"))
    watched.sentinels[1]:kill()
    stale.sentinels[1]:kill()
    servers.must(watched.primary, "CLIENT", "KILL", "TYPE", "normal")
    assert(q:enqueue("second"))
    assert.equal(2, waiting_on(watched.primary))
  end)

  it("names a primary that it does not know, and refuses one that is a replica", function()
    local watched = Sentinel.start(lab, { sentinels = 1, down_after = 600 })
    local misnamed = { name = "other", nodes = watched.options.sentinel.nodes }
    local code, message = Lab.code(lab:connect({ sentinel = misnamed }):queue("q"):enqueue("job"))
    assert.equal("unavailable", code)
    assert.matches("knows no primary named 'other'", message)

    servers.must(watched.replica, "REPLICAOF", "NO", "ONE")
    servers.follow(watched.primary, watched.replica)
    Lab.eventually(function()
      code, message = Lab.code(lab:connect(merged(watched.options, { timeout = 0.3 })):queue("q"):stats())
      return code == "unavailable" and message:find("is not a primary"), message
    end)
  end)
end)
