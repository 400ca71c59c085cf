-- Credentials that change, and servers that refuse a connection or a request without saying why.
local Lab = require("spec.support.lab")
local certificates = require("spec.support.certificates")
local jobq = require("jobq")
local servers = require("spec.support.servers")

describe("a connection", function()
  local lab = Lab.each(before_each, after_each, true)

  local function enqueue(options, args)
    return lab:connect(options):queue("q"):enqueue("job", args, { dedup = false })
  end

  describe("with password_file", function()
    before_each(function()
      lab.server = servers.server(lab, { requirepass = '"first word"' })
      lab.server.login = { password = "first word" }
    end)

    it("reads the file as editors save it", function()
      for _, text in ipairs({ "first word", "first word\n", "\239\187\191first word\r\n\r\n" }) do
        assert.equal("queued", select(2, enqueue({ password_file = Lab.write(lab:path(), text) })))
      end
    end)

    it("reads it again after a rotation", function()
      local path = Lab.write(lab:path(), "first word\n")
      local q = lab:connect({ password_file = path }):queue("q")
      lab:worker("note('ran', job.id)", { client = { password_file = path } })
      lab:await_stat("workers", 1, q)
      lab:redis("CONFIG", "SET", "requirepass", "second")
      lab.server.login.password = "second"
      Lab.write(path, "second\n")
      lab:redis("CLIENT", "KILL", "TYPE", "normal")
      assert.same({ (assert(q:enqueue("job"))) }, lab:await_notes("ran"))
    end)

    it("names what is wrong with the file, and never shows the password", function()
      local causes = {
        [lab:path()] = "No such file",
        [lab.dir] = "Is a directory",
        [Lab.write(lab:path(), "\n")] = "is empty",
        [Lab.write(lab:path(), "user\nfirst word\n")] = "more than one line",
        [Lab.write(lab:path(), "\255\254f\0i\0")] = "UTF%-16",
      }
      for path, cause in pairs(causes) do
        local code, message = Lab.code(enqueue({ password_file = path }))
        assert.equal("auth", code)
        assert.matches("password_file .*" .. cause, message)
        assert.matches(path, message, 1, true)
        assert.not_matches("first word", message)
      end
      assert.error_matches(function()
        jobq.new({ url = "redis://:secret@127.0.0.1:" .. lab.server.port, password_file = lab:path() })
      end, "'password_file' cannot be used with a password in the URL")
    end)
  end)

  it("takes only a real refusal of AUTH as final", function()
    local function login(reply)
      local mock = lab:lua(([[
        local listener = assert(require("socket").bind("127.0.0.1", 0))
        print((select(2, listener:getsockname()))) io.stdout:flush()
        while true do
          local peer = listener:accept()
          for _ = 1, 5 do peer:receive() end
          peer:send(%q) peer:close()
        end
      ]]):format("-" .. reply .. "\r\n"))
      return Lab.code(enqueue({ url = "redis://:hunter2@127.0.0.1:" .. mock:await_lines()[1], timeout = 1 }))
    end
    local code, message = login("ERR identity service is down, cannot check hunter2")
    assert.equal("unavailable", code)
    assert.matches("identity service is down", message)
    assert.not_matches("hunter2", message)
    for _, refusal in ipairs({ "WRONGPASS no", "ERR invalid password", "ERR unknown command 'AUTH': 'hunter2'" }) do
      code, message = login(refusal)
      assert.equal("auth", code)
      assert.not_matches("hunter2", message)
    end
  end)

  it("uses a client certificate that was renewed on disk", function()
    local certs = certificates(lab)
    local server = servers.tls_server(lab, certs, { ["tls-auth-clients"] = "yes" })
    local path = lab:path(".pem")
    local function install(identity)
      Lab.write(path, Lab.read(identity.cert_file) .. Lab.read(identity.key_file))
    end
    local q = lab:connect({ url = server.tls_url, tls = { ca_file = certs.ca_file, cert_file = path } }):queue("q")
    install(certs.stranger)
    assert.matches("unknown ca", select(2, q:enqueue("job")))
    install(certs.client)
    assert.equal("queued", select(2, q:enqueue("job")))
  end)

  it("treats MISCONF as an outage", function()
    lab:use(lab:start_server({ save = "3600 1" }))
    lab:shell(("mkdir %s/dump.rdb"):format(lab.server.dir)) -- so that a snapshot cannot be written
    lab:redis("BGSAVE")
    Lab.eventually(function()
      return servers.info(lab.server, "persistence", "rdb_last_bgsave_status") == "err"
        or select(2, Lab.ask(lab.server, "PING"))
    end)
    Lab.eventually(function() -- A busy machine can turn a refusal into a timeout.
      local code, message = Lab.code(enqueue({ timeout = 1 }))
      return code == "unavailable" and message:find("MISCONF"), message
    end)
    lab:redis("CONFIG", "RESETSTAT")
    local producer =
      lab:lua([[note("status", select(2, jobq.new({ url = URL, timeout = 60 }):queue("q"):enqueue("job")))]])
    Lab.eventually(function()
      return (tonumber(servers.info(lab.server, "stats", "total_error_replies")) or 0) > 4
    end)
    lab:redis("CONFIG", "SET", "stop-writes-on-bgsave-error", "no")
    producer:wait()
    assert.same({ "queued" }, lab:notes("status"))
  end)

  for _, setting in ipairs({ "client-query-buffer-limit", "proto-max-bulk-len" }) do
    it("names " .. setting .. " when a large request is cut off", function()
      lab:use(lab:start_server({ [setting] = "1mb" }))
      Lab.eventually(function() -- on a busy machine, the time can run out before the server has reacted
        local _, message = Lab.code(enqueue({ timeout = 1 }, { big = ("x"):rep(4e6) }))
        return message:find(setting, 1, true), message
      end)
      assert(lab.q:enqueue("small"))
      assert.equal(1, lab.q:stats().waiting)
    end)
  end

  it("names maxclients when a full server hangs up on the TLS handshake", function()
    local certs = certificates(lab)
    local server = servers.tls_server(lab, certs)
    local options = { url = server.tls_url, tls = { ca_file = certs.ca_file } }
    assert(enqueue(options)) -- its connection stays open
    servers.must(server, "CONFIG", "SET", "maxclients", "1")
    options.timeout = 0.5
    Lab.eventually(function()
      local code, message = Lab.code(enqueue(options))
      assert.equal("unavailable", code)
      return message:find("maxclients"), message
    end)
  end)
end)
