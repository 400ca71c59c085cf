-- Deployments of several real servers, started on a Lab and stopped with it. Each has `options` for `lab:connect`.
local Endpoint = require("jobq.net.endpoint")
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local socket = require("socket")
local url = require("jobq.util.url")

local topology = {}

local HOST, SLOTS = "127.0.0.1", 16384
local unpack = table.unpack or unpack

local function merged(...)
  local all = {}
  for _, part in ipairs({ ... }) do
    for name, value in pairs(part) do
      all[name] = value
    end
  end
  return all
end

--- One command that has to succeed.
function topology.must(server, ...)
  local reply, message = Lab.ask(server, ...)
  assert(reply ~= nil, message)
  return reply
end
local must = topology.must

--- A field of INFO, or nil while the server does not answer.
function topology.info(server, section, field)
  return (Lab.ask(server, "INFO", section) or ""):match("\n" .. field .. ":([^\r]*)")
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

--- `configure(port)` gives the directives. Another spec can take the port first.
local function start(lab, configure, command)
  local problem
  for _ = 1, 5 do
    local port = quiet_port()
    local config = configure(port)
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
local function start_node(lab, config, certs, command)
  local server, port = start(lab, function(port)
    local secure = certs
      and merged(tls_directives(certs, port), { ["tls-replication"] = "yes", ["tls-cluster"] = "yes" })
    return merged({ port = certs and 0 or port, ["repl-diskless-sync-delay"] = 0 }, secure or {}, config)
  end, command)
  server.port, server.url = port, (certs and "rediss://" or "redis://") .. server.address
  return server
end

--- A server that is safe to kill and restart: see `quiet_port`.
function topology.server(lab, config)
  return start_node(lab, config or {})
end

--- Returns {ca_file, other_ca_file, server, client, stranger}; the last three are {cert_file, key_file}. The server's
--- is for `names` ("DNS:localhost,IP:127.0.0.1"), and the stranger's is signed by the other CA.
function topology.certificates(lab, names)
  local base = lab:path("-")
  local function issue(name, ca, extensions)
    local signer = ca and ("-CA %s%s.crt -CAkey %s%s.key"):format(base, ca, base, ca) or ""
    local command = "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
      .. (" -subj /CN=jobq-%s -keyout %s%s.key -out %s%s.crt"):format(name, base, name, base, name)
    local output, status = lab:shell(("%s %s -addext %s"):format(command, signer, extensions))
    assert(status == 0, output)
    return { cert_file = base .. name .. ".crt", key_file = base .. name .. ".key" }
  end
  local certs = {}
  certs.ca_file = issue("ca", nil, "basicConstraints=critical,CA:TRUE").cert_file
  certs.other_ca_file = issue("other", nil, "basicConstraints=critical,CA:TRUE").cert_file
  certs.server = issue("server", "ca", "subjectAltName=" .. (names or "DNS:localhost,IP:127.0.0.1"))
  certs.client = issue("client", "ca", "extendedKeyUsage=clientAuth")
  certs.stranger = issue("stranger", "other", "extendedKeyUsage=clientAuth")
  return certs
end

--- A server with `tls_port` and `tls_url` beside its plain `port` and `url`. To demand client certificates, pass
--- `{ ["tls-auth-clients"] = "yes" }`.
function topology.tls_server(lab, certs, config)
  local server, port = start(lab, function(port)
    return merged(tls_directives(certs, port), config or {})
  end)
  server.tls_port, server.tls_url = port, "rediss://" .. server.address
  return server
end

--- Waits until `replica` acknowledges what `primary` writes.
function topology.await_sync(primary, replica)
  Lab.eventually(function()
    local listed = (Lab.ask(primary, "INFO", "replication") or ""):find("port=" .. replica.port .. ",state=online")
    -- After a full sync the stream starts only at the replica's first acknowledgement.
    Lab.ask(primary, "PUBLISH", "sync", "")
    local written = tonumber(topology.info(primary, "replication", "master_repl_offset"))
    core.sleep(0.01)
    local read = tonumber(topology.info(replica, "replication", "slave_repl_offset"))
    return listed and written and read and read >= written, "the replica is behind"
  end)
end

--- Makes `replica` follow `primary`, and waits until it does.
function topology.follow(replica, primary)
  must(replica, "REPLICAOF", HOST, primary.port)
  topology.await_sync(primary, replica)
end

--- Returns a primary and its replica.
function topology.pair(lab, config, certs)
  local primary, replica = start_node(lab, config or {}, certs), start_node(lab, config or {}, certs)
  topology.follow(replica, primary)
  return primary, replica
end

---------------------------------------------------------------------------------------------------------------------

local Watched = {}
Watched.__index = Watched

--- A primary and a replica under Sentinels: {primary, replica, sentinels, name, options}.
--- Options: `sentinels` (3), `config` for the two servers, `certs`, `down_after` (seconds), the Sentinels' `password`.
function topology.sentinel(lab, options)
  options = options or {}
  local self = setmetatable({ name = "main", sentinels = {} }, Watched)
  self.primary, self.replica = topology.pair(lab, options.config, options.certs)
  local command = Lab.write(lab:path(".sh"), '#!/bin/sh\nexec "${JOBQ_REDIS_SERVER:-redis-server}" "$1" --sentinel\n')
  lab:shell("chmod +x " .. command)
  local count, nodes, password = options.sentinels or 3, {}, (options.config or {}).requirepass
  for i = 1, count do
    self.sentinels[i] = start_node(lab, {
      ("sentinel monitor main %s %d %d"):format(HOST, self.primary.port, math.floor(count / 2) + 1),
      ("sentinel down-after-milliseconds main %d"):format((options.down_after or 1) * 1000),
      "sentinel failover-timeout main 2000",
      password and "sentinel auth-pass main " .. password or "",
      requirepass = options.password,
    }, options.certs, command)
    nodes[i] = self.sentinels[i].address
  end
  for _, sentinel in ipairs(self.sentinels) do
    Lab.eventually(function()
      return (Lab.ask(sentinel, "SENTINEL", "ckquorum", "main") or ""):find("^OK " .. count), "no quorum"
    end)
  end
  self.options = { sentinel = { name = self.name, nodes = nodes, password = options.password } }
  self.options.tls = options.certs and { ca_file = options.certs.ca_file }
  return self
end

--- Waits until the running Sentinels name the replica, then swaps `primary` and `replica`.
function Watched:await_promotion()
  for _, sentinel in ipairs(self.sentinels) do
    Lab.eventually(function()
      local address = sentinel.pid and must(sentinel, "SENTINEL", "get-master-addr-by-name", self.name)
      return not address or tonumber(address[2]) == self.replica.port, "no promotion"
    end, 60)
  end
  self.primary, self.replica = self.replica, self.primary
end

--- A manual failover. As in production, the old primary goes on taking writes: `rejoin` ends that.
function Watched:failover()
  Lab.eventually(function()
    return Lab.ask(self.sentinels[1], "SENTINEL", "failover", self.name)
  end)
  self:await_promotion()
end

--- Kills the primary, and waits for the Sentinels to replace it.
function Watched:crash()
  self.primary:kill()
  self:await_promotion()
end

--- Makes the old primary a replica, restarting it if it is down.
function Watched:rejoin()
  if not self.replica.pid then
    self.replica.config.replicaof = HOST .. " " .. self.primary.port
    self.replica:restart()
  end
  topology.follow(self.replica, self.primary)
end

---------------------------------------------------------------------------------------------------------------------

local Cluster = {}
Cluster.__index = Cluster

local function pipeline(server, commands)
  local endpoint, deadline = Endpoint.new(url.node(server.socket), server.login), core.now() + 30
  local connection = assert(endpoint:connect(deadline))
  local replies = assert(connection:ask(commands, deadline))
  connection:close()
  assert(not replies.errors, replies.errors and replies[replies.errors[1]].err)
  return replies
end

--- Three primaries with a third of the slots each: {primaries, replicas, options}. `replicas[i]` follows
--- `primaries[i]`. Options: `replicas` (true for one each), `config`, `certs`.
function topology.cluster(lab, options)
  options = options or {}
  local self = setmetatable({ primaries = {}, replicas = {}, nodes = {}, owners = {} }, Cluster)
  local config = merged({ ["cluster-enabled"] = "yes", ["cluster-node-timeout"] = 5000 }, options.config or {})
  local seeds = {}
  for i = 1, options.replicas and 6 or 3 do
    local node = start_node(lab, config, options.certs)
    node.id, self.nodes[i] = must(node, "CLUSTER", "MYID"), node
    must(node, "CLUSTER", "SET-CONFIG-EPOCH", i)
    table.insert(i <= 3 and self.primaries or self.replicas, node)
  end
  for i, node in ipairs(self.primaries) do
    local words = { "CLUSTER", "ADDSLOTS" }
    for slot = math.floor((i - 1) * SLOTS / 3), math.floor(i * SLOTS / 3) - 1 do
      words[#words + 1], self.owners[slot] = slot, i
    end
    pipeline(node, { words })
    seeds[i] = node.address
  end
  for i, node in ipairs(self.nodes) do
    for j = i + 1, #self.nodes do
      must(node, "CLUSTER", "MEET", HOST, self.nodes[j].port)
    end
  end
  for i, replica in ipairs(self.replicas) do
    Lab.eventually(function()
      return Lab.ask(replica, "CLUSTER", "REPLICATE", self.primaries[i].id)
    end)
  end
  self:await_health()
  self.options = { cluster = seeds, tls = options.certs and { ca_file = options.certs.ca_file } }
  return self
end

local function knows_the_slots(cluster, node)
  for _, range in ipairs(must(node, "CLUSTER", "SLOTS")) do
    for slot = range[1], range[2] do
      if cluster.primaries[cluster.owners[slot]].id ~= range[3][3] then
        return false
      end
    end
  end
  return true
end

--- Waits until every running node serves, and knows every role and slot.
function Cluster:await_health()
  for i, replica in ipairs(self.replicas) do
    if replica.pid then
      topology.await_sync(self.primaries[i], replica)
    end
  end
  for _, node in ipairs(self.nodes) do
    Lab.eventually(function()
      local known = node.pid and must(node, "CLUSTER", "NODES")
      for i, replica in ipairs(self.replicas) do
        if known and replica.pid and not known:find("slave " .. self.primaries[i].id, 1, true) then
          return false, known
        end
      end
      return not known or must(node, "CLUSTER", "INFO"):find("cluster_state:ok") and knows_the_slots(self, node), known
    end)
  end
end

--- The position in `primaries` of the node that has a slot, or the slot of a queue's first partition.
function Cluster:owner(slot)
  return self.owners[type(slot) == "string" and core.crc16(slot) % SLOTS or slot]
end

local function set_slots(node, slots, state, other)
  local commands = {}
  for i, slot in ipairs(slots) do
    commands[i] = { "CLUSTER", "SETSLOT", slot, state, other.id }
  end
  pipeline(node, commands)
end

--- Starts to move slots of one node to `primaries[to]`. The move has `keys(count)`, which carries over at most that
--- many keys of each slot and returns how many it did, and `finish()`.
function Cluster:begin_move(slots, to)
  local source, target, move = self.primaries[self.owners[slots[1]]], self.primaries[to], {}
  set_slots(target, slots, "IMPORTING", source)
  set_slots(source, slots, "MIGRATING", target)
  function move.keys(count)
    local commands, moved = {}, 0
    for i, slot in ipairs(slots) do
      commands[i] = { "CLUSTER", "GETKEYSINSLOT", slot, count }
    end
    for _, keys in ipairs(pipeline(source, commands)) do
      if keys[1] then
        local words = { "MIGRATE", HOST, target.port, "", 0, 20000, "KEYS", unpack(keys) }
        if target.login.password then
          table.insert(words, 7, target.login.password)
          table.insert(words, 7, "AUTH")
        end
        pipeline(source, { words })
      end
      moved = moved + #keys
    end
    return moved
  end
  function move.finish()
    repeat
    until move.keys(1000) == 0
    set_slots(target, slots, "NODE", target)
    for _, node in ipairs(self.primaries) do
      if node ~= target then
        set_slots(node, slots, "NODE", target)
      end
    end
    for _, slot in ipairs(slots) do
      self.owners[slot] = to
    end
  end
  return move
end

--- Moves the slots from `first` to `last` to `primaries[to]`, a hundred at a time. Returns how many moved.
function Cluster:move(first, last, to)
  local batch, moved = {}, 0
  for slot = first, last do
    batch[#batch + 1] = self.owners[slot] ~= to and slot or nil
    if batch[1] and (#batch == 100 or slot == last or self.owners[slot + 1] ~= self.owners[slot]) then
      self:begin_move(batch, to).finish()
      batch, moved = {}, moved + #batch
    end
  end
  return moved
end

--- Waits until `replicas[i]` is a primary, and swaps the two.
function Cluster:await_promotion(i)
  Lab.eventually(function()
    return topology.info(self.replicas[i], "replication", "role") == "master", "no promotion"
  end, 60)
  self.primaries[i], self.replicas[i] = self.replicas[i], self.primaries[i]
  self:await_health()
end

--- A manual failover of `primaries[i]`.
function Cluster:failover(i)
  must(self.replicas[i], "CLUSTER", "FAILOVER")
  self:await_promotion(i)
end

--- Kills `primaries[i]`, and waits for the cluster to replace it: `cluster-node-timeout` decides when.
function Cluster:crash(i)
  self.primaries[i]:kill()
  self:await_promotion(i)
end

--- Restarts `replicas[i]` after a crash.
function Cluster:rejoin(i)
  self.replicas[i]:restart()
  self:await_health()
end

---------------------------------------------------------------------------------------------------------------------

--- Plain options as Lua source, for a worker process or an nginx configuration.
function topology.source(value)
  if type(value) ~= "table" then
    return type(value) == "string" and ("%q"):format(value) or tostring(value)
  end
  local fields = {}
  for name, field in pairs(value) do
    fields[#fields + 1] = ("[%s] = %s"):format(topology.source(name), topology.source(field))
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

--- The options of a deployment, with more.
function topology.options(deployment, more)
  return merged(deployment.options, more or {})
end

--- Like `lab:worker`, with any client options. Options: `queues`, `lease`. Its log lines are noted as "log".
function topology.worker(lab, client_options, body, options)
  local source = [[
    local options = %s
    function options.log(level, message) note("log", level, message) end
    local worker = jobq.new(options):worker(%s)
    worker:handle("*", function(args, job) %s end)
    note("ran", assert(worker:run()))
  ]]
  local worker_options = merged({ queues = { "q" } }, options or {})
  return lab:lua(source:format(topology.source(client_options), topology.source(worker_options), body))
end

--- Creates the user "jobq", password "s3cret", from the rules in docs/deployment.md, with the extra commands of the
--- rows of its table that are named. Returns the rules.
function topology.grant(server, ...)
  local page = Lab.read("docs/deployment.md")
  local rules =
    assert(page:match("ACL SETUSER jobq (.-)\n```")):gsub("\\\n", " "):gsub("'", ""):gsub("PASSWORD", "s3cret")
  for _, row in ipairs({ ... }) do
    rules = rules .. " " .. assert(page:match("\n| " .. row .. "[^|]*| `(%+[^`]*)`")):gsub("\\", "")
  end
  local words = { "ACL", "SETUSER", "jobq" }
  for word in rules:gmatch("%S+") do
    words[#words + 1] = word
  end
  must(server, unpack(words))
  return rules
end

--- Uses the whole API on an empty queue, and checks each answer. `between` is called before every step.
function topology.tour(client, name, between)
  local q, ran = client:queue(name, { keep = 60, dedup = 60 }), {}
  local function expect(wanted, found, message)
    assert(wanted == found, ("expected %s, got %s (%s)"):format(tostring(wanted), tostring(found), tostring(message)))
    if between then
      between()
    end
  end
  local worker = client:worker({ queues = { name } })
  worker:handle("good", function(args, job)
    assert(job:progress(0.5))
    ran[job.id] = (ran[job.id] or 0) + 1
    return args.n
  end)
  worker:handle("bad", function()
    return nil, "no good"
  end)
  local function many(job_name, count, options)
    local jobs = {}
    for i = 1, count do
      jobs[i] = { job_name, { n = i }, options }
    end
    local ids, statuses = assert(q:enqueue_many(jobs))
    return ids, table.concat(statuses)
  end
  local function listed(state)
    local count, seen, cursor = 0, {}, nil
    repeat
      local records
      records, cursor = assert(q:list(state, { cursor = cursor, limit = 7 }))
      for _, record in ipairs(records) do
        count, seen[record.id] = count + (seen[record.id] and 1000 or 1), true
      end
    until not cursor
    return count
  end

  expect(true, q:configure({ rate = { 100000, 1 }, concurrency = 1000, max_waiting = 10000, max_dead = 1000 }))
  local ids, statuses = many("good", 40)
  expect(("queued"):rep(40), statuses)
  expect(("duplicate"):rep(40), select(2, many("good", 40)))
  expect("duplicate", select(2, q:enqueue("good", { n = 7 })))
  expect(7, assert(q:get(ids[7])).args.n)
  expect(40, listed("waiting"))
  expect("timeout", select(3, q:wait(ids[7], 0.02)))
  expect(true, q:cancel(ids[1]))
  expect(true, q:pause())
  expect(0, worker:run({ burst = true }))
  expect(true, q:resume())
  expect("urgent", q:enqueue("good", { n = 1 }, { id = "urgent", priority = 5, expires = 600 }))
  expect("replaced", select(2, q:enqueue("good", { n = 2 }, { id = "urgent", replace = true })))
  expect(40, worker:run({ burst = true }))
  expect(2, assert(q:wait("urgent", 10)).result)
  expect(40, listed("done"))
  expect(true, q:forget(ids[2]))
  expect(ids[2], q:enqueue("good", { n = 2 }, { delay = 600 }))
  expect(1, listed("delayed"))
  expect(1, q:purge("delayed"))

  local bad = many("bad", 20, { attempts = 1 })
  expect(20, worker:run({ burst = true }))
  expect(20, listed("dead"))
  expect(true, q:retry(bad[1]))
  expect(19, q:retry_dead())
  expect(true, q:configure({ rate = false, concurrency = false, max_waiting = false }))
  expect(20, worker:run({ burst = true }))
  expect(20, q:purge("dead"))
  many("idle", 30)
  expect(30, q:purge("waiting"))

  expect(true, q:schedule("tick", { every = 0.05, name = "good", args = { n = 1 } }))
  expect("tick", assert(q:schedules())[1].key)
  expect(1, worker:run({ max_jobs = 1 }))
  expect(true, q:unschedule("tick"))
  for id, runs in pairs(ran) do
    assert(runs == 1, id .. " ran more than once")
  end
  local stats = assert(q:stats())
  expect("41 40 0 0", table.concat({ stats.totals.done, stats.totals.died, stats.totals.lost, stats.running }, " "))
  expect(true, (" " .. table.concat(assert(client:queues()), " ") .. " "):find(" " .. name .. " ", 1, true) ~= nil)
  expect("table", type((client:workers())))
end

return topology
