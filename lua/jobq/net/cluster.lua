-- The slot map of a Redis Cluster.
local core = require("jobq.core")
local failure = require("jobq.net.failure")
local url = require("jobq.util.url")

local MIN_INTERVAL = 0.05 -- between two reads of the map

---@class jobq.Cluster: jobq.Topology
---@field seeds jobq.Node[]
---@field known jobq.Node[] the nodes to ask for the map, in turn
---@field owners table<integer, jobq.Node>
---@field endpoint fun(node: jobq.Node): jobq.Endpoint
---@field stale boolean
---@field read_at number
local Cluster = {}
Cluster.__index = Cluster

---@param seeds jobq.Node[]
---@param endpoint fun(node: jobq.Node): jobq.Endpoint
---@return jobq.Cluster
function Cluster.new(seeds, endpoint)
  local self = setmetatable({ seeds = seeds, endpoint = endpoint, stale = true, read_at = 0 }, Cluster)
  self:set_map({}, seeds[1])
  return self
end

---@param ranges table[] the reply to CLUSTER SLOTS
---@param source jobq.Node the node that gave it
function Cluster:set_map(ranges, source)
  local owners, known, by_name = {}, {}, {}
  local function note(node)
    if not by_name[node.name] then
      by_name[node.name], known[#known + 1] = node, node
    end
    return by_name[node.name]
  end
  for _, range in ipairs(ranges) do
    for i = #range, 3, -1 do -- the replicas, then the primary
      local host = range[i][1]
      local node = note(url.node(host and host ~= "" and host ~= "?" and host or source.host, range[i][2]))
      for slot = range[1], i == 3 and range[2] or -1 do
        owners[slot] = node
      end
    end
  end
  for _, seed in ipairs(self.seeds) do
    note(seed)
  end
  -- The source goes last: a node that is cut off must not be the only one that is ever asked.
  for i, node in ipairs(known) do
    if ranges[1] and node.name == source.name then
      for _ = 1, i do
        table.insert(known, table.remove(known, 1))
      end
      break
    end
  end
  self.owners, self.known = owners, known
end

---@param deadline number
---@return jobq.Failure?
function Cluster:read(deadline)
  local known, worst = self.known, nil
  for _ = 1, #known do
    local node, now = table.remove(known, 1), core.now()
    table.insert(known, node)
    local ranges, problem =
      self.endpoint(node):ask({ "CLUSTER", "SLOTS" }, now + (deadline - now) / math.min(#known, 3))
    if type(ranges) == "table" and ranges[1] then
      return self:set_map(ranges, node)
    end
    worst = worst and not worst.temporary and worst or problem
    if core.now() >= deadline then
      break
    end
  end
  return worst
end

function Cluster:locate(slot, deadline)
  local problem
  if not self.owners[slot] or self.stale and core.now() - self.read_at > MIN_INTERVAL then
    self.stale, self.read_at = false, core.now()
    problem = self:read(deadline)
    self.read_at = core.now()
  end
  local owner = self.owners[slot]
  return owner,
    not owner and (problem or failure.temporary("CLUSTERDOWN", "no node of the cluster serves slot " .. slot)) or nil
end

function Cluster:invalidate()
  self.stale = true
end

return Cluster
