-- TLS, Sentinel and Cluster over nginx's sockets.
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local Sentinel = require("spec.support.sentinel")
local certificates = require("spec.support.certificates")
local servers = require("spec.support.servers")
local to_source = require("spec.support.to_source")

describe("inside nginx", function()
  local lab = Lab.each(before_each, after_each, true)

  it("TLS checks the server, presents a client certificate, and shares no connection across settings", function()
    local certs = certificates(lab)
    local server = servers.tls_server(lab, certs, { ["tls-auth-clients"] = "yes" })
    local function start(ca_file)
      local http = ("lua_ssl_trusted_certificate %s;"):format(ca_file)
      return Nginx.start(lab, { client = { url = server.tls_url }, http = http })
    end
    local function enqueue(nginx, identity, more)
      local tls = { server_name = "localhost", cert_file = identity.cert_file, key_file = identity.key_file }
      for name, value in pairs(more or {}) do
        tls[name] = value
      end
      local options = { url = server.tls_url, tls = tls, timeout = identity == certs.client and 20 or 0.5 }
      return nginx:run(
        ("return jobq.new(%s):queue('q'):enqueue('job', nil, { dedup = 600 })"):format(to_source(options))
      )
    end
    local nginx = start(certs.ca_file)
    assert.equal("queued", select(2, enqueue(nginx, certs.client)))
    assert.equal("duplicate", select(2, enqueue(nginx, certs.client)))
    assert.equal("", nginx:complaints())
    for _, identity in ipairs({ {}, certs.stranger }) do
      local code, message = Lab.code(enqueue(nginx, identity))
      assert.equal("unavailable", code)
      assert.matches("TLS", message)
    end
    assert.matches("tls.server_name", select(2, enqueue(nginx, certs.client, { server_name = "other.test" })))
    assert.matches("tls.key_file", select(2, enqueue(nginx, certs.client, { key_file = lab:path() })))

    local _, refusal = enqueue(nginx, certs.client, { ca_file = certs.other_ca_file })
    assert.matches("cannot use option 'tls.ca_file'.*lua_ssl_trusted_certificate", refusal)

    local distrustful = start(certs.other_ca_file)
    assert.equal("duplicate", select(2, enqueue(distrustful, certs.client, { verify = false })))
    assert.matches("lua_ssl_trusted_certificate", select(2, enqueue(distrustful, certs.client)))
  end)

  it("enqueues and a waiter follow a Sentinel failover", function()
    local watched = Sentinel.start(lab, { sentinels = 1 })
    local nginx, q = Nginx.start(lab, { client = watched.options }), lab:connect(watched.options):queue("q")
    local enqueue = nginx:handler("return select(2, q:enqueue('job', nil, { dedup = false }))")
    assert.same({ queued = 50 }, Nginx.tally(nginx:begin_many(enqueue, 50)))
    assert(q:enqueue("job", nil, { id = 1, keep = 60 }))
    local waiter = nginx:begin_many(nginx:handler("return q:wait(1, 50)"), 1)[1]
    servers.await_sync(watched.primary, watched.replica)
    watched:failover()
    watched:rejoin()
    assert.same({ queued = 50 }, Nginx.tally(nginx:begin_many(enqueue, 50)))
    assert.equal(101, servers.must(watched.primary, "LLEN", "jobq:{q}:queue"))
    assert(q:cancel(1))
    assert.equal("cancelled", Lab.code(Nginx.results(waiter)))
  end)

  it("a partitioned queue spreads over a cluster, and follows its slots", function()
    local cluster = Cluster.start(lab)
    local nginx = Nginx.start(lab, { client = cluster.options })
    lab.client = lab:connect(cluster.options)
    lab.q = lab.client:queue("q")
    nginx:run("assert(q:stats())") -- nginx has seen one partition
    assert(lab.q:configure({ partitions = 8 }))
    local connections = nginx:begin_many(
      nginx:handler([[
        local id, status = assert(q:enqueue("job", { n = input }, { keep = 60 }))
        return status .. " " .. tostring(assert(q:wait(id, 50)).result == input)
      ]]),
      200
    )
    lab:await_stat("waiting", 200)
    for _, node in ipairs(cluster.primaries) do
      assert.truthy(servers.must(node, "KEYS", "*jobDetails*")[1])
    end
    local slot = servers.must(cluster.primaries[1], "CLUSTER", "KEYSLOT", "jobq:{q}:queue")
    cluster:move(slot, slot, cluster:owner(slot) % 3 + 1)
    lab:drain(function(args)
      return args.n
    end)
    assert.same({ ["queued true"] = 200 }, Nginx.tally(connections))
    assert.equal(200, nginx:run("return q:stats().totals.done"))
    assert.equal("", nginx:complaints())
  end)
end)
