-- A real Redis Cluster, its slot moves and its failovers. `options` is for `lab:connect`.
local Endpoint = require("jobq.net.endpoint")
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")
local url = require("jobq.util.url")

local HOST, SLOTS, must = servers.HOST, 16384, servers.must
local unpack = table.unpack or unpack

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
function Cluster.start(lab, options)
  options = options or {}
  local self = setmetatable({ primaries = {}, replicas = {}, nodes = {}, owners = {} }, Cluster)
  local config = merged({ ["cluster-enabled"] = "yes", ["cluster-node-timeout"] = 5000 }, options.config or {})
  local seeds = {}
  for i = 1, options.replicas and 6 or 3 do
    local node = servers.start_node(lab, config, options.certs)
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
      servers.await_sync(self.primaries[i], replica)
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
  -- A target that has not heard of the source's epoch takes no higher one, and gossip then gives the slots back.
  Lab.eventually(function()
    local epoch = must(source, "CLUSTER", "INFO"):match("cluster_my_epoch:(%d+)")
    return must(target, "CLUSTER", "INFO"):match("cluster_current_epoch:(%d+)") + 0 >= epoch + 0
  end)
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
    return servers.info(self.replicas[i], "replication", "role") == "master", "no promotion"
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

return Cluster
