-- The deployments of a chaos run, and what can be done to each. A fault returns once the servers have got over it.
local Clock = require("spec.support.clock")
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Partitions = require("jobq.storage.partitions")
local Sentinel = require("spec.support.sentinel")
local core = require("jobq.core")
local loader = require("spec.support.loader")
local merged = require("spec.support.merged")
local process = require("jobq.process")
local servers = require("spec.support.servers")
local workloads = require("spec.chaos.workloads")

local TIMEOUT, PARTITIONS = 1, 6
local DRAINED = { mixed = 50, parents = 10 } -- So many jobs of each queue show that a full Redis drains.

---@class chaos.Scene
---@field options table for the clients
---@field partitions? integer
---@field primaries fun(): table[]
---@field faults table<string, fun(crew: chaos.Crew)> beside the crew's "kill", "stop", "deploy" and "poison"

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

---@param nodes table[]
---@return fun()
local function flush(nodes)
  return function()
    for _, server in ipairs(nodes) do
      loader.flush(server)
    end
  end
end

--- Returns a function that tells whether a queue has finished so many more jobs, or all that it has.
---@param queue table
---@param count integer
---@return fun(): boolean
local function progress_of(queue, count)
  local before = assert(queue:stats()).totals.done
  return function()
    local stats = assert(queue:stats())
    return stats.waiting + stats.blocked == 0 or stats.totals.done >= before + count
  end
end

--- Makes the servers full. The workers have to go on with the queue that has no limits, and with the workflows.
---@param nodes table[]
---@return fun(crew: chaos.Crew, seconds?: number)
local function fill(nodes)
  return function(crew, seconds)
    on_each(nodes, "CONFIG", "SET", "maxmemory", 1)()
    local has_drained = {}
    for name, count in pairs(DRAINED) do
      has_drained[name] = progress_of(crew.client:queue(name), count)
    end
    core.sleep(0.3)
    for name, probe in pairs(has_drained) do
      if not crew:await(seconds or 30, probe) then
        crew.note("violation", "undrained", "a full Redis has stopped the queue " .. name)
      end
    end
    on_each(nodes, "CONFIG", "SET", "maxmemory", 0)()
  end
end

---@param lab table
---@param random table
---@return chaos.Scene
local function single(lab, random)
  local clock = Clock.new(lab)
  local server = servers.server(lab, { appendonly = "yes", appendfsync = "always" }, clock.command) --[[@as table]]
  local proxy = lab:proxy(server.port)
  local faults = { flush = flush({ server }), full = fill({ server }) }
  function faults.cut()
    local before = proxy.cuts()
    local pattern = loader.pattern(random:one_of({ "enqueue", "sync" }))
    proxy.order(random:one_of({ "halve ", "drop " }) .. pattern)
    Lab.eventually(function()
      return proxy.cuts() > before
    end)
  end
  function faults.clock()
    clock:step(-3600)
  end
  function faults.restart()
    server:kill()
    core.sleep(random:pick(1500) / 1000)
    server:restart()
    servers.rewrite_aof(server)
  end
  -- Redis goes on to run the calls that had timed out, beside their second copies.
  function faults.silence()
    assert(process.kill(server.pid, "STOP"))
    core.sleep(TIMEOUT / 2 + random:pick(2000) / 1000)
    assert(process.kill(server.pid, "CONT"))
  end
  -- It lasts through the next faults.
  function faults.latency()
    proxy.order(("lag %d 2"):format(random:one_of({ 2, 10, 25 })))
  end
  local function primaries()
    return { server }
  end
  return { options = { url = proxy.url, timeout = TIMEOUT }, faults = faults, primaries = primaries }
end

---@param lab table
---@return chaos.Scene
local function sentinel(lab)
  local watched = Sentinel.start(lab, { down_after = 2 })
  local nodes = { watched.primary, watched.replica }
  local faults = {
    flush = flush(nodes),
    disconnect = on_each(nodes, "CLIENT", "KILL", "TYPE", "normal"),
    full = fill(nodes),
  }
  for _, kind in ipairs({ "failover", "crash" }) do
    faults[kind] = function()
      watched[kind](watched)
      watched:rejoin()
    end
  end
  local function primaries()
    return { watched.primary }
  end
  local options = merged(watched.options, { replicas = 1, timeout = TIMEOUT })
  return { options = options, faults = faults, primaries = primaries }
end

---@param lab table
---@param random table
---@return chaos.Scene
local function cluster(lab, random)
  local nodes = Cluster.start(lab, { replicas = true, config = { ["cluster-node-timeout"] = 2000 } })
  local options = merged(nodes.options, { replicas = 1, timeout = TIMEOUT })
  local router = lab:connect(options)._router
  local faults = {
    flush = flush(nodes.nodes),
    disconnect = on_each(nodes.nodes, "CLIENT", "KILL", "TYPE", "normal"),
    full = fill(nodes.nodes),
  }
  function faults.move()
    local slot = random:one_of(Partitions.new(router, random:one_of(workloads).queue, PARTITIONS).list).slot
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
  local function primaries()
    return nodes.primaries
  end
  return { options = options, partitions = PARTITIONS, faults = faults, primaries = primaries }
end

-- stylua: ignore
local ON_ONE_SERVER = {
  "kill", "kill", "kill", "stop", "deploy", "poison", "cut", "cut", "cut", "flush", "restart", "silence", "latency",
  "full", "clock",
}

---@type chaos.Stage[]
return {
  { name = "single", share = 0.5, pace = 1, deck = ON_ONE_SERVER, build = single },
  {
    name = "sentinel",
    share = 0.25,
    pace = 1.9,
    deck = { "kill", "kill", "stop", "deploy", "poison", "disconnect", "flush", "full", "failover", "crash" },
    build = sentinel,
  },
  {
    name = "cluster",
    share = 0.25,
    pace = 1.9,
    deck = {
      "kill",
      "kill",
      "stop",
      "deploy",
      "poison",
      "disconnect",
      "flush",
      "full",
      "move",
      "move",
      "failover",
      "crash",
    },
    build = cluster,
  },
}
