-- The deployments of a chaos run, and what can be done to each. A fault returns once the servers have got over it.
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Partitions = require("jobq.storage.partitions")
local Sentinel = require("spec.support.sentinel")
local core = require("jobq.core")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")

local TIMEOUT = 1

---@class chaos.Scene
---@field options table for the clients
---@field partitions? integer
---@field faults table<string, fun()> beside the crew's "kill" and "stop"

---@class chaos.Stage
---@field name string
---@field share number of the run's jobs and faults
---@field pace number about how many seconds a fault takes, the pause after it included
---@field deck string[] kinds of fault, dealt in a random order, again and again
---@field build fun(lab: table, random: table): chaos.Scene

---@param nodes table[]
---@return fun()
local function on_each(nodes, ...)
  local words = { ... }
  return function()
    for _, server in ipairs(nodes) do
      servers.must(server, (table.unpack or unpack)(words))
    end
  end
end

---@param lab table
---@param random table
---@return chaos.Scene
local function single(lab, random)
  local server = servers.server(lab, { appendonly = "yes", appendfsync = "always" }) --[[@as table]]
  local proxy, faults = lab:proxy(server.port), { flush = on_each({ server }, "SCRIPT", "FLUSH") }
  local scripts = require("jobq.storage.partition").scripts
  function faults.cut()
    local before = proxy.cuts()
    proxy.order(({ "halve ", "drop " })[random:pick(2)] .. scripts[({ "enqueue", "step" })[random:pick(2)]].sha)
    Lab.eventually(function()
      return proxy.cuts() > before
    end)
  end
  function faults.restart()
    server:kill()
    core.sleep(random:pick(1500) / 1000)
    server:restart()
  end
  return { options = { url = proxy.url, timeout = TIMEOUT }, faults = faults }
end

---@param lab table
---@return chaos.Scene
local function sentinel(lab)
  local watched = Sentinel.start(lab, { down_after = 2 })
  local nodes = { watched.primary, watched.replica }
  local faults = {
    flush = on_each(nodes, "SCRIPT", "FLUSH"),
    disconnect = on_each(nodes, "CLIENT", "KILL", "TYPE", "normal"),
  }
  for _, kind in ipairs({ "failover", "crash" }) do
    faults[kind] = function()
      watched[kind](watched)
      watched:rejoin()
    end
  end
  return { options = merged(watched.options, { replicas = 1, timeout = TIMEOUT }), faults = faults }
end

---@param lab table
---@param random table
---@return chaos.Scene
local function cluster(lab, random)
  local nodes = Cluster.start(lab, { replicas = true, config = { ["cluster-node-timeout"] = 2000 } })
  local options = merged(nodes.options, { replicas = 1, timeout = TIMEOUT })
  local list = Partitions.new(lab:connect(options)._router, "q", 12).list
  local faults = {
    flush = on_each(nodes.nodes, "SCRIPT", "FLUSH"),
    disconnect = on_each(nodes.nodes, "CLIENT", "KILL", "TYPE", "normal"),
  }
  function faults.move()
    local slot = list[random:pick(#list)].slot
    local move = nodes:begin_move({ slot }, (nodes:owner(slot) + random:pick(2) - 1) % 3 + 1)
    move.keys(random:pick(100))
    core.sleep(random:pick(200) / 1000) -- with the partition's keys on two nodes
    move.finish()
    nodes:await_health()
  end
  function faults.failover()
    nodes:failover(random:pick(3))
  end
  function faults.crash()
    local which = random:pick(3)
    nodes:crash(which)
    nodes:rejoin(which)
  end
  return { options = options, partitions = #list, faults = faults }
end

---@type chaos.Stage[]
return {
  {
    name = "single",
    share = 0.5,
    pace = 0.7,
    deck = { "kill", "kill", "stop", "cut", "cut", "cut", "flush", "restart" },
    build = single,
  },
  {
    name = "sentinel",
    share = 0.2,
    pace = 1.2,
    deck = { "kill", "stop", "disconnect", "flush", "failover", "crash" },
    build = sentinel,
  },
  {
    name = "cluster",
    share = 0.3,
    pace = 1,
    deck = { "kill", "stop", "disconnect", "flush", "move", "move", "move", "failover", "crash" },
    build = cluster,
  },
}
