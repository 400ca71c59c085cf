-- Finds the primary through Sentinel, and keeps asking: after a failover the old primary can take writes for seconds.
local Endpoint = require("jobq.net.endpoint")
local core = require("jobq.core")
local url = require("jobq.util.url")

local TRUSTED_FOR = 0.25
local REFRESH_TIMEOUT = 0.25 -- for asking one Sentinel again while the primary works

--- A topology says which node serves a slot.
---@class jobq.Topology
---@field locate fun(self: jobq.Topology, slot: integer, deadline: number): jobq.Node?, jobq.Failure?
---@field invalidate fun(self: jobq.Topology) a node that it gave has failed
---@field close? fun(self: jobq.Topology)
---@field owners? table<integer, jobq.Node> by slot, in a cluster

---@class jobq.Sentinel: jobq.Topology
---@field name string
---@field sentinels jobq.Endpoint[] the last to answer first
---@field primary? jobq.Node
---@field asked_at number 0 after the primary has failed
local Sentinel = {}
Sentinel.__index = Sentinel

---@param config jobq.Config
---@return jobq.Sentinel
function Sentinel.new(config)
  local given = config.sentinel --[[@as table]]
  local sentinels = {}
  for i, node in ipairs(given.nodes) do
    local login = { username = given.username, password = given.password, password_file = given.password_file }
    sentinels[i] = Endpoint.new(node, login, config.tls)
  end
  return setmetatable({ name = given.name, sentinels = sentinels, asked_at = 0 }, Sentinel)
end

--- Asks the first Sentinel. One that has no answer goes to the back, and so does one that names a primary which has
--- just failed: it may be cut off from the others, and know nothing of their failover.
---@param deadline number
---@return jobq.Node?
---@return jobq.Failure?
function Sentinel:ask(deadline)
  local sentinel = self.sentinels[1]
  local address, problem = sentinel:ask({ "SENTINEL", "get-master-addr-by-name", self.name }, deadline)
  local port = type(address) == "table" and type(address[1]) == "string" and tonumber(address[2])
  local named = port and url.node(address[1], math.floor(port)) or nil
  local suspect = named and self.asked_at == 0 and self.primary and self.primary.name == named.name
  if (suspect or not named) and self.sentinels[1] == sentinel then
    table.insert(self.sentinels, table.remove(self.sentinels, 1))
  end
  if named then
    return named
  elseif problem then
    problem.message = problem.message:gsub("Redis at", "the Sentinel at", 1)
    return nil, problem
  end
  local unknown = ("the Sentinel at %s knows no primary named '%s'"):format(sentinel.node.name, self.name)
  return nil, { message = unknown, code = "unavailable", kind = "rejected" }
end

function Sentinel:locate(_, deadline)
  local now = core.now()
  if self.primary and now - self.asked_at < TRUSTED_FOR then
    return self.primary
  elseif self.primary and self.asked_at > 0 then
    self.asked_at = now -- concurrent requests go on meanwhile
    self.primary = self:ask(now + math.min(REFRESH_TIMEOUT, (deadline - now) / 4)) or self.primary
    self.asked_at = self.asked_at > 0 and core.now() or 0
    return self.primary
  end
  local worst
  for left = #self.sentinels, 1, -1 do
    now = core.now()
    local primary, problem = self:ask(now + (deadline - now) / (left + (self.primary and 1 or 0)))
    if primary then
      self.primary, self.asked_at = primary, core.now()
      return primary
    end
    worst = worst and worst.temporary and worst or problem
  end
  if self.primary then -- no Sentinel answers, so use the last primary: each new connection checks its role
    self.asked_at = core.now()
    return self.primary
  end
  return nil, worst
end

function Sentinel:invalidate()
  self.asked_at = 0
end

function Sentinel:close()
  for _, sentinel in ipairs(self.sentinels) do
    sentinel:close()
  end
end

return Sentinel
