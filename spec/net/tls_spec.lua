local Lab = require("spec.support.lab")
local certificates = require("spec.support.certificates")
local core = require("jobq.core")
local servers = require("spec.support.servers")

describe("TLS", function()
  local lab = Lab.each(before_each, after_each, true)
  local certs, server

  local function serve(names, config)
    certs = certificates(lab, names)
    server = servers.tls_server(lab, certs, config)
  end

  local function queue(tls, address)
    return lab:connect({ url = address or server.tls_url, tls = tls, timeout = 60 }):queue("q")
  end

  -- Trying again would take the whole timeout.
  local function refusal(tls, address)
    local began = core.now()
    local code, message = Lab.code(queue(tls, address):enqueue("job"))
    assert.is_true(core.now() - began < 20)
    assert.equal("unavailable", code)
    assert.equal(0, servers.must(server, "DBSIZE"))
    return message
  end

  it("carries jobs of many records, and their results", function()
    serve()
    local client, big = lab:connect({ url = server.tls_url, tls = { ca_file = certs.ca_file } }), ("\0\255x"):rep(1e6)
    local q = client:queue("q")
    local id = assert(q:enqueue("echo", { big = big }, { keep = 60 }))
    local worker = client:worker({ queues = { "q" } }):handle("echo", function(args)
      return args.big
    end)
    assert.equal(1, worker:run({ burst = true }))
    assert.is_true(assert(q:wait(id, 10)).result == big)
  end)

  it("keeps the lease of a slow job from the renewer", function()
    serve()
    local options = { url = server.tls_url, tls = { ca_file = certs.ca_file } }
    local q = queue(options.tls)
    for _ = 1, 2 do
      lab:worker([[note("start", job.id) core.sleep(2.2)]], { client = options, lease = 1 })
    end
    lab:await_stat("workers", 2, q)
    assert(q:enqueue("job"))
    lab:await_stat("done", 1, q)
    assert.equal(1, #lab:notes("start"))
  end)

  it("reconnects after a restart", function()
    serve()
    local q = queue({ ca_file = certs.ca_file })
    assert(q:enqueue("job"))
    server:restart()
    assert.equal("queued", select(2, q:enqueue("job")))
  end)

  it("checks the host name, or `server_name` in its place", function()
    serve("DNS:redis.example")
    local trust = { ca_file = certs.ca_file }
    assert.matches("IP address mismatch", refusal(trust))
    assert.matches("[Hh]ostname mismatch", refusal(trust, "rediss://localhost:" .. server.tls_port))
    assert.matches("[Hh]ostname mismatch", refusal({ ca_file = certs.ca_file, server_name = "other.example" }))
    assert(queue({ ca_file = certs.ca_file, server_name = "redis.example" }):enqueue("job"))
  end)

  it("refuses an unknown CA, unless told not to verify", function()
    serve()
    assert.matches("certificate not accepted: .*certificate", refusal(nil))
    assert.matches("certificate not accepted: .*certificate", refusal({ ca_file = certs.other_ca_file }))
    assert(queue({ verify = false }):enqueue("job"))
  end)

  it("ends a worker's run on a certificate that it does not accept", function()
    serve()
    local worker = lab:connect({ url = server.tls_url }):worker({ queues = { "q" } })
    local code, message = Lab.code(worker:run())
    assert.equal("unavailable", code)
    assert.matches("certificate not accepted", message)
  end)

  it("presents a client certificate", function()
    serve(nil, { ["tls-auth-clients"] = "yes" })
    local function as(identity)
      return { ca_file = certs.ca_file, cert_file = identity.cert_file, key_file = identity.key_file }
    end
    assert.matches("certificate required", refusal(as({})))
    assert.matches("unknown ca", refusal(as(certs.stranger)))
    assert(queue(as(certs.client)):enqueue("job"))
    local both = Lab.write(lab:path(".pem"), Lab.read(certs.client.cert_file) .. Lab.read(certs.client.key_file))
    assert(queue(as({ cert_file = both })):stats())
  end)

  it("names a file that it cannot use", function()
    serve()
    local missing = lab:path(".pem")
    assert.matches("tls.ca_file " .. missing .. ": No such file", refusal({ ca_file = missing }), 1, true)
    assert.matches("tls.cert_file", refusal({ cert_file = certs.client.key_file }), 1, true)
    local mismatched = { cert_file = certs.client.cert_file, key_file = certs.stranger.key_file }
    assert.matches("tls.key_file .*mismatch", refusal(mismatched))
  end)

  it("points at the scheme when only one side speaks TLS", function()
    serve()
    local function enqueue(address)
      return Lab.code(lab:connect({ url = address, timeout = 0.5 }):queue("q"):enqueue("job"))
    end
    Lab.eventually(function() -- on a busy machine, the time can run out before the server has reacted
      local code, message = enqueue("redis://127.0.0.1:" .. server.tls_port)
      assert.equal("unavailable", code)
      return message:find("rediss://", 1, true), message
    end)
    Lab.eventually(function()
      local code, message = enqueue("rediss://127.0.0.1:" .. server.port)
      assert.equal("unavailable", code)
      return message:find("does this port speak TLS", 1, true), message
    end)
  end)
end)
