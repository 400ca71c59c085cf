-- Redis servers on ports that stay free while they are down: alone, with TLS, or as a primary and its replica.
-- Each is started on a Lab and stops with it.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local loader = require("spec.support.loader")
local merged = require("spec.support.merged")
local socket = require("socket")

local HOST = "127.0.0.1"

local servers = { HOST = HOST }

--- One command that has to succeed.
function servers.must(server, ...)
  local reply, message = Lab.ask(server, ...)
  assert(reply ~= nil, message)
  return reply
end
local must = servers.must

--- A field of INFO, or nil while the server does not answer.
function servers.info(server, section, field)
  return (Lab.ask(server, "INFO", section) or ""):match("\n" .. field .. ":([^\r]*)")
end

--- The names of the commands that a server has run, in scripts too, as a set. A subcommand counts as its command.
function servers.commands_run(server)
  local names = {}
  for name in must(server, "INFO", "commandstats"):gmatch("cmdstat_(%a+)") do
    names[name] = true
  end
  return names
end

local function is_free(port)
  local listener = socket.bind(HOST, port)
  return listener and listener:close()
end

--- Below the ephemeral range, so that no connection takes it while its server is down. So is its cluster bus port.
local function quiet_port()
  while true do
    local port = 12000 + tonumber(core.token():sub(1, 6), 16) % 10000
    if is_free(port) and is_free(port + 10000) then
      return port
    end
  end
end

--- `configure(port)` gives the directives. They become the server's `config`, which a restart reads again. Another spec
--- can take the port first.
local function start(lab, configure, command)
  local problem
  for _ = 1, 5 do
    local port = quiet_port()
    local config = configure(port)
    local is_sentinel = (config[1] or ""):find("^sentinel ") -- A Sentinel has no FCALL to take away.
    config = is_sentinel and config or loader.config(config)
    local ok, server = pcall(require("jobq.testing").server, { config = config, command = command })
    if ok then
      lab:defer(function()
        server:stop()
      end)
      server.config, server.address = config, HOST .. ":" .. port
      server.login = { password = config.requirepass }
      return server, port
    end
    problem = server
  end
  error(problem, 0)
end

local function tls_directives(certs, port)
  return {
    ["tls-port"] = port,
    ["tls-cert-file"] = certs.server.cert_file,
    ["tls-key-file"] = certs.server.key_file,
    ["tls-ca-cert-file"] = certs.ca_file,
    ["tls-auth-clients"] = "no",
  }
end

--- With `certs`, the server speaks only TLS, to its peers too.
function servers.start_node(lab, config, certs, command)
  local server, port = start(lab, function(port)
    local secure = certs
      and merged(tls_directives(certs, port), { ["tls-replication"] = "yes", ["tls-cluster"] = "yes" })
    return merged({ port = certs and 0 or port, ["repl-diskless-sync-delay"] = 0 }, secure or {}, config)
  end, command)
  server.port, server.url = port, (certs and "rediss://" or "redis://") .. server.address
  return server
end

--- A server that is safe to kill and restart: see `quiet_port`.
function servers.server(lab, config, command)
  return servers.start_node(lab, config or {}, nil, command)
end

--- A server with `tls_port` and `tls_url` beside its plain `port` and `url`. To demand client certificates, pass
--- `{ ["tls-auth-clients"] = "yes" }`.
function servers.tls_server(lab, certs, config)
  local server, port = start(lab, function(port)
    return merged(tls_directives(certs, port), config or {})
  end)
  server.tls_port, server.tls_url = port, "rediss://" .. server.address
  return server
end

--- Rewrites the append-only file, as docs/deployment.md asks for after a crash.
function servers.rewrite_aof(server)
  Lab.eventually(function()
    return Lab.ask(server, "BGREWRITEAOF")
  end)
  Lab.eventually(function()
    local info = must(server, "INFO", "persistence")
    return info:find("aof_rewrite_in_progress:0") and info:find("aof_rewrite_scheduled:0")
  end)
  assert(servers.info(server, "persistence", "aof_last_bgrewrite_status") == "ok", "the rewrite has failed")
end

--- Waits until `replica` acknowledges what `primary` writes.
function servers.await_sync(primary, replica)
  Lab.eventually(function()
    local listed = (Lab.ask(primary, "INFO", "replication") or ""):find("port=" .. replica.port .. ",state=online")
    -- After a full sync the stream starts only at the replica's first acknowledgement.
    Lab.ask(primary, "PUBLISH", "sync", "")
    local written = tonumber(servers.info(primary, "replication", "master_repl_offset"))
    core.sleep(0.01)
    local read = tonumber(servers.info(replica, "replication", "slave_repl_offset"))
    return listed and written and read and read >= written, "the replica is behind"
  end)
end

--- Makes `replica` follow `primary`, and waits until it does.
function servers.follow(replica, primary)
  must(replica, "REPLICAOF", HOST, primary.port)
  servers.await_sync(primary, replica)
end

--- Returns a primary and its replica.
function servers.pair(lab, config, certs)
  local primary, replica = servers.start_node(lab, config or {}, certs), servers.start_node(lab, config or {}, certs)
  servers.follow(replica, primary)
  return primary, replica
end

return servers
