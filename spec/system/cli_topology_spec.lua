local Cli = require("spec.support.cli")
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Sentinel = require("spec.support.sentinel")
local certificates = require("spec.support.certificates")
local grant = require("spec.support.grant")
local servers = require("spec.support.servers")

local APP = [[
local worker = require("jobq").new():worker({ queues = { "q" }, lease = 600 })
worker:handle("crash", function(_, job) return job.attempt > 1 or os.exit(3) end)
return worker:handle("double", function(args) return args.n * 2 end)
]]

describe("the connection flags", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  --- Runs jobs through `work` and `enqueue`; one needs the supervisor to recover it.
  --- Returns the servers that `doctor` examined.
  local function tour(flags)
    local cli, examined = installed(lab), {}
    local function with_flags(words)
      return table.move(flags, 1, #flags, #words + 1, words)
    end
    cli:start(with_flags({ "work", Lab.write(lab:path(".lua"), APP), "--processes", "1" }))
    assert.equal("42\n", cli:ok(with_flags({ "enqueue", "q", "double", '{"n": 21}', "--wait" })))
    assert.equal("true\n", cli:ok(with_flags({ "enqueue", "q", "crash", "{}", "--wait" })))
    for _, finding in ipairs(cli:json(with_flags({ "doctor" }))) do
      examined[#examined + 1] = finding.check == "eviction" and finding.subject or nil
    end
    assert.same({}, lab:keys("*"), "$JOBQ_URL was used")
    return examined
  end

  it("reach a cluster", function()
    local cluster = Cluster.start(lab)
    assert.equal(3, #tour({ "--cluster", table.concat(cluster.options.cluster, ", ") }))
  end)

  it("reach a primary through Sentinel", function()
    local watched = Sentinel.start(lab, { sentinels = 1 })
    local flags = { "--sentinel-name", watched.name, "--sentinel-nodes", watched.options.sentinel.nodes[1] }
    assert.same({ "127.0.0.1:" .. watched.primary.port }, tour(flags))
  end)

  it("reach a server that wants a client certificate", function()
    local certs = certificates(lab)
    local url = servers.tls_server(lab, certs, { ["tls-auth-clients"] = "yes" }).tls_url
    local flags = { "--url", url, "--tls-ca-file", certs.ca_file }
    table.move({ "--tls-cert-file", certs.client.cert_file, "--tls-key-file", certs.client.key_file }, 1, 4, 5, flags)
    assert.equal(1, #tour(flags))
    local app = Lab.write(lab:path(".lua"), APP)
    local err = installed(lab):refused(1, { "work", app, "--url", url, "--tls-ca-file", certs.other_ca_file })
    assert.matches("certificate", err)
  end)

  it("work for a user with the documented ACL rules, in which doctor finds no gap", function()
    local server = lab:start_server()
    grant(server)
    assert.equal(1, #tour({ "--url", (server.url:gsub("//", "//jobq:s3cret@")) }))
  end)
end)
