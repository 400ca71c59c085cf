-- Gets a request to the right server and its replies back, above either transport: reconnecting, loading scripts,
-- following Sentinel and Cluster, and waiting for replicas. Every request is safe to send twice.
local Cluster = require("jobq.net.cluster")
local Endpoint = require("jobq.net.endpoint")
local Sentinel = require("jobq.net.sentinel")
local core = require("jobq.core")
local failure = require("jobq.net.failure")
local runtime = require("jobq.runtime")
local url = require("jobq.util.url")

local FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.2
local LEAST_CONNECT = 1
local MAX_HOPS = 5 -- tries without a pause between them
local ASKING = core.command({ "ASKING" })

---@class jobq.Request
---@field slot integer
---@field bytes string
---@field count? integer of commands, if not 1
---@field script? jobq.Script that it calls
---@field reads? integer this many first commands may meet a key of the wrong type
---@field rows? boolean see src/reader.c
---@field writes? boolean a lost reply makes the outcome unknown
---@field confirm? boolean wait for the replicas
---@field once? boolean the caller does the waiting and trying again
---@field purpose? string

--- A request on its way.
---@class jobq.Flight
---@field request jobq.Request
---@field deadline number
---@field node? jobq.Node
---@field connection? jobq.Connection
---@field failure? jobq.Failure
---@field prelude? string a command to send first
---@field detour? jobq.Node
---@field uncertain? boolean it was sent, and no reply came
---@field patient? boolean it has given up on one silent connection already

---@class jobq.Router
---@field config jobq.Config
---@field endpoints table<string, jobq.Endpoint>
---@field topology jobq.Topology
---@field shunned table<string, {failure: jobq.Failure, till: number}> cluster nodes that have just been silent
local Router = {}
Router.__index = Router

---@param config jobq.Config
---@return jobq.Router
function Router.new(config)
  local self = setmetatable({ config = config, endpoints = {}, shunned = {} }, Router)
  if config.cluster then
    self.topology = Cluster.new(config.cluster, function(node)
      return self:endpoint(node)
    end)
  elseif config.sentinel then
    self.topology = Sentinel.new(config)
  else
    self.topology = {
      locate = function()
        return config.node
      end,
      doubt = function() end,
    }
  end
  return self
end

---@param node jobq.Node
---@param purpose? string
---@return jobq.Endpoint
function Router:endpoint(node, purpose)
  local key, c = purpose and node.name .. " " .. purpose or node.name, self.config
  if not self.endpoints[key] then
    local login =
      { username = c.username, password = c.password, db = c.db, primary = c.sentinel ~= nil, purpose = purpose }
    self.endpoints[key] = Endpoint.new(node, login, c.tls)
  end
  return self.endpoints[key]
end

---@return number
function Router:deadline()
  return core.now() + self.config.timeout
end

--- The name of the node that a slot was last known to be on.
---@param slot integer
---@return string
function Router:owner(slot)
  local node = self.topology.owners and self.topology.owners[slot]
  return node and node.name or ""
end

--- A worker that waited out a silent node once for each partition there would lose its leases on the other nodes.
---@param flight jobq.Flight
function Router:shun(flight)
  local node, last, request = flight.node, flight.failure, flight.request
  if node and last and last.silent and self.topology.owners and request.once and not request.purpose then
    local known = self.shunned[node.name]
    if not known or known.failure ~= last then
      self.shunned[node.name] = { failure = last, till = core.now() + self.config.timeout }
    end
  end
end

--- A machine that has died refuses nothing. Where another can take its place, it must not get all of a call's time.
---@param flight jobq.Flight
---@return number
function Router:connect_by(flight)
  local c = self.config
  if flight.request.once or not (c.cluster or c.sentinel) then
    return flight.deadline
  end
  return math.min(flight.deadline, core.now() + math.max(c.timeout / 10, LEAST_CONNECT))
end

---@param flight jobq.Flight
function Router:send(flight)
  local request, deadline = flight.request, flight.deadline
  local node, connection, problem = flight.detour, nil, nil
  if not node then
    node, problem = self.topology:locate(request.slot, deadline)
  end
  local shunned = node and request.once and self.shunned[node.name]
  if shunned and core.now() < shunned.till then
    problem = shunned.failure
  elseif node then
    connection, problem = self:endpoint(node, request.purpose):connect(self:connect_by(flight))
  end
  if connection then
    problem = select(2, connection:send(flight.prelude and flight.prelude .. request.bytes or request.bytes, deadline))
  end
  flight.node, flight.detour, flight.failure, flight.connection = node, nil, problem, not problem and connection or nil
end

--- Sets the flight up for an immediate next try, if the error tells how.
---@param flight jobq.Flight
---@param text string
---@return jobq.Failure
function Router:interpret(flight, text)
  local request = flight.request
  local node = flight.node --[[@as jobq.Node]]
  local found = failure.of_reply(node, text)
  local redirect, slot, host, port = text:match("^(%u+) (%d+) (.*):(%d+)$")
  local owners = self.topology.owners
  if found.kind == "NOSCRIPT" and request.script then
    flight.prelude = core.command({ "SCRIPT", "LOAD", request.script.source })
    found.passing, found.code = true, "unavailable"
  elseif (redirect == "MOVED" or redirect == "ASK") and not owners then
    found.message = found.message .. " (it is part of a cluster: use option 'cluster')"
  elseif redirect == "MOVED" and owners then
    flight.detour = url.node(host ~= "" and host or node.host, tonumber(port))
    owners[tonumber(slot)] = flight.detour
    found = failure.passing("TRYAGAIN", found.message)
  elseif redirect == "ASK" then
    -- ASKING covers one command. A script waits for the move to end, since no node runs one before that.
    if not request.count and not request.script then
      flight.detour, flight.prelude = url.node(host ~= "" and host or node.host, tonumber(port)), ASKING
    end
    found = failure.passing("TRYAGAIN", found.message)
    found.misplaced = false
  end
  return found
end

--- WAIT has to go on the connection that wrote.
---@param flight jobq.Flight
---@param connection jobq.Connection
---@return string? shortfall
---@return jobq.Failure?
function Router:confirm(flight, connection)
  local wanted, left = self.config.replicas, flight.deadline - core.now()
  local milliseconds = math.max(math.floor((left - math.min(left / 4, 0.15)) * 1000), 2)
  local replies, problem = connection:ask({ { "WAIT", wanted, milliseconds } }, flight.deadline)
  if not replies then
    return "stored, but not confirmed: " .. (problem and problem.message), problem
  end
  connection:release()
  if replies.errors then
    return "stored, but not confirmed: " .. failure.of_reply(connection.endpoint.node, replies[1].err).message
  end
  return replies[1] < wanted and ("stored, but on %d of the %d replicas asked for"):format(replies[1], wanted) or nil
end

---@param request jobq.Request
---@param replies jobq.Replies
---@param skipped integer replies to the prelude
---@return string? text
local function first_error(request, replies, skipped)
  for _, position in ipairs(replies.errors) do
    local text = replies[position].err
    if position <= skipped or position - skipped > (request.reads or 0) or not text:find("^WRONGTYPE") then
      return text
    end
  end
end

---@param flight jobq.Flight
---@return jobq.Replies?
function Router:receive(flight)
  local request, connection, skipped = flight.request, flight.connection, flight.prelude and 1 or 0
  flight.connection, flight.prelude = nil, nil
  if not connection then
    return nil
  end
  -- A pooled connection may have died without a word, so half of the time is kept for a try on a new one.
  local begin_by = connection.reused and not (request.once or flight.patient) and (core.now() + flight.deadline) / 2
  local replies, problem =
    connection:receive((request.count or 1) + skipped, flight.deadline, begin_by or nil, request.rows)
  if not replies then
    flight.patient = flight.patient or problem and problem.silent
    flight.failure, flight.uncertain = problem, request.writes
    return nil
  end
  local text = replies.errors and first_error(request, replies, skipped)
  if text then
    flight.failure = self:interpret(flight, text)
    connection[flight.failure.misplaced and not flight.detour and "close" or "release"](connection)
    return nil
  end
  if skipped > 0 then
    table.remove(replies, 1)
  end
  if request.confirm and self.config.replicas > 0 then
    replies.unconfirmed, problem = self:confirm(flight, connection)
    if problem then
      self.topology:doubt()
    end
  else
    connection:release()
  end
  return replies
end

--- Sends a request, and leaves the waiting to `finish`.
---@param request jobq.Request
---@param deadline? number
---@return jobq.Flight
function Router:begin(request, deadline)
  local flight = { request = request, deadline = deadline or self:deadline() }
  self:send(flight)
  return flight
end

---@param flight jobq.Flight
---@return nil
---@return string message
---@return string code
local function give_up(flight)
  local last = flight.failure --[[@as jobq.Failure]]
  -- A script reads its receipt before Redis can say that it is full, so that answer is certain.
  if flight.uncertain and last.code ~= "full" and last.code ~= "shape" then
    return nil, last.message .. " (the request may have been applied)", "unknown"
  end
  return nil, last.message, last.code
end

---@param flight jobq.Flight
---@return jobq.Replies?
---@return string? message
---@return string? code
function Router:finish(flight)
  local pause, hops = FIRST_PAUSE, 0
  while true do
    local replies = self:receive(flight)
    if replies then
      return replies
    end
    local last = flight.failure --[[@as jobq.Failure]]
    local left = flight.deadline - core.now()
    self:shun(flight)
    if last.misplaced then
      self.topology:doubt()
    end
    hops = hops + 1
    if (flight.prelude or flight.detour) and hops <= MAX_HOPS and left > 0 then
      self:send(flight)
    elseif not last.passing or flight.request.once or left <= FIRST_PAUSE then
      return give_up(flight)
    else
      -- The last try still needs time for its reply, or a clear refusal would end as an unknown outcome.
      local too_late = left < pause + math.min(self.config.timeout / 10, 0.1)
      runtime.current().sleep(too_late and left or pause)
      if too_late then
        return give_up(flight)
      end
      pause, hops = math.min(pause * 2, LONGEST_PAUSE), 0
      self:send(flight)
    end
  end
end

--- Returns the reply to a request of one command.
---@param request jobq.Request
---@param deadline? number
---@return any reply
---@return string? message
---@return string? code
function Router:call(request, deadline)
  local replies, message, code = self:finish(self:begin(request, deadline))
  if not replies then
    return nil, message, code
  end
  return replies[1]
end

function Router:close()
  for _, endpoint in pairs(self.endpoints) do
    endpoint:close()
  end
  if self.topology.close then
    self.topology:close()
  end
end

return Router
