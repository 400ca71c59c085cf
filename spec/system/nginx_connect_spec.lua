-- Host names and TLS over nginx's sockets, when things change or go wrong.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local certificates = require("spec.support.certificates")
local core = require("jobq.core")
local dns_server = require("spec.support.dns")
local servers = require("spec.support.servers")
local socket = require("socket")

describe("inside nginx", function()
  local lab = Lab.each(before_each, after_each)
  local ENQUEUE = "return q:enqueue('job', nil, { dedup = false })"

  local function start_by_name(timeout)
    local dns = dns_server(lab)
    local client = { url = "redis://redis.test:" .. lab.server.port, timeout = timeout }
    return Nginx.start(lab, { client = client, http = dns.directive .. " resolver_timeout 300s;" }), dns
  end

  local function refusing_port(host, port)
    local holder = socket.tcp4()
    assert(holder:bind(host, port))
    lab:defer(function()
      holder:close()
    end)
    return (select(2, holder:getsockname()))
  end

  it("a silent resolver gives `unavailable` within the timeout, and leaves no connection slot taken", function()
    local nginx, dns = start_by_name(0.3)
    Lab.eventually(function() -- on a busy machine, a caller can give up before the timer that connects for it
      local code, message = Lab.code(nginx:run(ENQUEUE))
      return code == "unavailable" and message:find("resolver"), message
    end)
    local stats = nginx:handler("return select(3, q:stats())")
    assert.same({ unavailable = 40 }, Nginx.tally(nginx:begin_many(stats, 40)))
    dns.answer({ "127.0.0.1" })
    Lab.eventually(function() -- nginx asks again after 5 s
      return nginx:run(ENQUEUE)
    end)
  end)

  it("a name's other address is tried when one refuses", function()
    local nginx, dns = start_by_name(30)
    refusing_port("127.0.0.2", lab.server.port)
    dns.answer({ "127.0.0.2", "127.0.0.1" })
    for _ = 1, 8 do
      assert.equal("queued", select(2, nginx:run(ENQUEUE)))
      lab:redis("CLIENT", "KILL", "TYPE", "normal")
    end
  end)

  it("after a failover by DNS, one READONLY retires every pooled connection", function()
    local nginx, dns = start_by_name(20)
    local new = lab:start_server({ bind = "127.0.0.2", port = lab.server.port })
    dns.answer({ "127.0.0.1" })
    assert(nginx:run(ENQUEUE))
    nginx:run([[
      local threads = {}
      for i = 1, 16 do threads[i] = ngx.thread.spawn(q.stats, q) end
      for i = 1, 16 do assert(select(2, ngx.thread.wait(threads[i]))) end
    ]])
    assert.is_true(Nginx.info(lab, "connected_clients") > 8)
    dns.answer({ "127.0.0.2" })
    core.sleep(2.1) -- nginx keeps an answer for a second, and counts in whole ones
    lab:redis("REPLICAOF", "127.0.0.1", refusing_port("127.0.0.1", 0))
    lab:redis("CONFIG", "RESETSTAT")
    assert(nginx:run(ENQUEUE))
    assert(nginx:run("return jobq.new(app.options):queue('q'):enqueue('job')"))
    assert.equal(2, servers.must(new, "LLEN", "jobq:{q}:queue"))
    assert.equal(1, Nginx.info(lab, "total_error_replies"))
  end)

  it("a renewed client certificate is used for the next connection", function()
    local certs, path = certificates(lab), lab:path(".pem")
    local server = servers.tls_server(lab, certs, { ["tls-auth-clients"] = "yes" })
    local function install(identity)
      Lab.write(path, Lab.read(identity.cert_file) .. Lab.read(identity.key_file))
    end
    local client = { url = server.tls_url, tls = { verify = false, cert_file = path }, timeout = 1 }
    local nginx = Nginx.start(lab, { client = client })
    install(certs.stranger)
    assert.equal("unavailable", Lab.code(nginx:run("return q:stats()")))
    install(certs.client)
    Lab.eventually(function()
      return nginx:run(ENQUEUE)
    end)
  end)

  it("a Redis with only TLS 1.3 gets a message that names lua_ssl_protocols", function()
    local server = servers.tls_server(lab, certificates(lab), { ["tls-protocols"] = "TLSv1.3" })
    local function start(protocols, timeout)
      local client = { url = server.tls_url, tls = { verify = false }, timeout = timeout }
      return Nginx.start(lab, { client = client, http = ("lua_ssl_protocols %s;"):format(protocols) })
    end
    local old = start("TLSv1.2", 0.5)
    Lab.eventually(function()
      local _, message = Lab.code(old:run(ENQUEUE))
      return message:find("lua_ssl_protocols"), message
    end)
    assert.equal("queued", select(2, start("TLSv1.2 TLSv1.3", 20):run(ENQUEUE)))
  end)
end)
