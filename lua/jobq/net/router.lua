-- Gets a request to the right server and its replies back, above any runtime: reconnecting, loading scripts,
-- following Sentinel and Cluster, and waiting for replicas. Every request is safe to send twice.
local Cluster = require("jobq.net.cluster")
local Endpoint = require("jobq.net.endpoint")
local Loader = require("jobq.net.loader")
local Sentinel = require("jobq.net.sentinel")
local core = require("jobq.core")
local failure = require("jobq.net.failure")
local runtime = require("jobq.runtime")
local url = require("jobq.util.url")

local FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.2
local LEAST_CONNECT = 1
local MAX_HOPS = 5 -- tries without a pause between them
local LEAST_SIZE_LIMIT = 2 ^ 20 -- Redis's limits on a request's size cannot be set lower
local SUSPICIOUS_CUTS = 3 -- this many hang-ups in place of a reply are put down to its size
local ASKING = core.command({ "ASKING" })

---@class jobq.Request
---@field slot integer
---@field bytes string
---@field count? integer of commands, if not 1
---@field entry? string the one of jobq's code that it calls, with FCALL
---@field as_script? boolean it goes through EVALSHA instead
---@field loads_seen? integer see net/loader.lua
---@field keeps_errors? boolean error replies are left among the others, for the caller
---@field strlists? boolean see src/redis/reader.c
---@field writes? boolean a lost reply makes the outcome unknown
---@field confirm? boolean wait for the replicas
---@field once? boolean the caller does the waiting and trying again
---@field purpose? string
---@field release? jobq.Request for its sender to send once it is answered
---@field smaller? fun(): jobq.Request one for a smaller reply, in case Redis keeps hanging up on this one

--- A request that has been sent, and the state of its retries.
---@class jobq.Pending
---@field request jobq.Request
---@field deadline number
---@field node? jobq.Node
---@field connection? jobq.Connection
---@field failure? jobq.Failure
---@field preamble? string a command to send first
---@field is_mended? boolean the loader has dealt with its failure
---@field redirect_to? jobq.Node
---@field uncertain? boolean it was sent, and no reply came
---@field hung_up? boolean the server closed a connection during the request
---@field replies_cut? integer how often it did so in place of this request's reply
---@field timed_out_before? boolean it has given up on one silent connection already

---@class jobq.Router
---@field config jobq.Config
---@field endpoints table<string, jobq.Endpoint>
---@field topology jobq.Topology
---@field loader jobq.Loader
---@field declared_config? table see queue/declared_config.lua
---@field unresponsive table<string, {failure: jobq.Failure, until_time: number}> cluster nodes that just timed out
local Router = {}
Router.__index = Router

---@param config jobq.Config
---@return jobq.Router
function Router.new(config)
  local self = setmetatable({ config = config, endpoints = {}, unresponsive = {} }, Router)
  self.loader = Loader.new(self)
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
      invalidate = function() end,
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
    local login = {
      username = c.username,
      password = c.password,
      password_file = c.password_file,
      db = c.db,
      primary = c.sentinel ~= nil,
      purpose = purpose,
    }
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

--- After a cluster node times out, `once` requests to it fail at once for a while. A worker that waited again for
--- each partition there would lose its leases on the other nodes.
---@param pending jobq.Pending
function Router:note_timeout(pending)
  local node, last, request = pending.node, pending.failure, pending.request
  if node and last and last.timed_out and self.topology.owners and request.once and not request.purpose then
    local known = self.unresponsive[node.name]
    if not known or known.failure ~= last then
      self.unresponsive[node.name] = { failure = last, until_time = core.now() + self.config.timeout }
    end
  end
end

--- Connecting to a dead machine only times out. Where a failover is possible, that must leave time for another try.
---@param pending jobq.Pending
---@return number
function Router:connect_deadline(pending)
  local c = self.config
  if pending.request.once or not (c.cluster or c.sentinel) then
    return pending.deadline
  end
  return math.min(pending.deadline, core.now() + math.max(c.timeout / 10, LEAST_CONNECT))
end

---@param pending jobq.Pending
function Router:send(pending)
  local request, deadline = pending.request, pending.deadline
  local node, connection, problem = pending.redirect_to, nil, nil
  if not node then
    node, problem = self.topology:locate(request.slot, deadline)
  end
  local unresponsive = node and request.once and self.unresponsive[node.name]
  if unresponsive and core.now() < unresponsive.until_time then
    problem = unresponsive.failure
  elseif node then
    connection, problem = self:endpoint(node, request.purpose):connect(self:connect_deadline(pending))
  end
  if connection then
    local bytes = self.loader:bytes(request)
    problem = select(2, connection:send(pending.preamble and pending.preamble .. bytes or bytes, deadline))
    pending.hung_up = pending.hung_up or problem and not problem.timed_out
  end
  pending.node = node
  pending.redirect_to = nil
  pending.is_mended = nil
  pending.failure = problem
  pending.connection = not problem and connection or nil
end

--- Reads an error reply, and prepares an immediate retry if it is a redirect.
---@param pending jobq.Pending
---@param text string
---@return jobq.Failure
function Router:handle_error(pending, text)
  local request = pending.request
  local node = pending.node --[[@as jobq.Node]]
  local found = failure.of_reply(node, text)
  local redirect, slot, host, port = text:match("^(%u+) (%d+) (.*):(%d+)$")
  local owners = self.topology.owners
  if (redirect == "MOVED" or redirect == "ASK") and not owners then
    found.kind = "redirect"
    found.message = found.message .. " (it is part of a cluster: use option 'cluster')"
  elseif redirect == "MOVED" and owners then
    pending.redirect_to = url.node(host ~= "" and host or node.host, tonumber(port))
    owners[tonumber(slot)] = pending.redirect_to
    found = failure.temporary("TRYAGAIN", found.message)
  elseif redirect == "ASK" then
    -- ASKING covers one command. A script waits for the move to end, since no node runs one before that.
    if not request.count and not request.entry then
      pending.redirect_to, pending.preamble = url.node(host ~= "" and host or node.host, tonumber(port)), ASKING
    end
    found = failure.temporary("TRYAGAIN", found.message)
    found.reroute = false
  end
  return found
end

--- Lets the loader deal with a failed call of jobq's code. Returns the failure that then stands, and whether to send
--- the request again at once. Until that is done, the refusal proves nothing about an earlier send.
---@param request jobq.Request
---@param node jobq.Node
---@param found jobq.Failure
---@param deadline number
---@return jobq.Failure
---@return boolean resend
function Router:mend(request, node, found, deadline)
  if not request.entry then
    return found, false
  end
  local resend, problem = self.loader:mend(request, node, found, deadline)
  if resend then
    found.code = "unavailable"
    found.temporary = true
  end
  return problem or found, resend
end

--- WAIT has to go on the connection that wrote.
---@param pending jobq.Pending
---@param connection jobq.Connection
---@return string? shortfall
---@return jobq.Failure?
function Router:confirm(pending, connection)
  local wanted, left = self.config.replicas, pending.deadline - core.now()
  local milliseconds = math.max(math.floor((left - math.min(left / 4, 0.15)) * 1000), 2)
  local replies, problem = connection:ask({ { "WAIT", wanted, milliseconds } }, pending.deadline)
  if not replies then
    return "stored, but not confirmed: " .. (problem and problem.message), problem
  end
  connection:release()
  if replies.errors then
    return "stored, but not confirmed: " .. failure.of_reply(connection.endpoint.node, replies[1].err).message
  end
  return replies[1] < wanted and ("stored, but on %d of the %d replicas asked for"):format(replies[1], wanted) or nil
end

---@param pending jobq.Pending
---@return jobq.Replies?
function Router:receive(pending)
  local request, connection, skipped = pending.request, pending.connection, pending.preamble and 1 or 0
  pending.connection, pending.preamble = nil, nil
  if not connection then
    return nil
  end
  -- A pooled connection may be dead without having been closed, so half of the time is kept for a try on a new one.
  local count = (request.count or 1) + skipped
  local halfway = connection.reused
    and not (request.once or pending.timed_out_before)
    and (core.now() + pending.deadline) / 2
  local replies, problem = connection:receive({ strlists = request.strlists }, count, pending.deadline, halfway or nil)
  if not replies then
    pending.timed_out_before = pending.timed_out_before or problem and problem.timed_out
    pending.hung_up = pending.hung_up or problem and not problem.timed_out
    pending.replies_cut = (pending.replies_cut or 0) + (problem and not problem.timed_out and 1 or 0)
    pending.failure, pending.uncertain = problem, request.writes
    return nil
  end
  local text = replies.errors and not request.keeps_errors and replies[replies.errors[1]].err
  if text then
    local found = self:handle_error(pending, text)
    if found.reroute and not pending.redirect_to then
      connection:discard()
    else
      connection:release()
    end
    pending.failure, pending.is_mended = self:mend(request, connection.endpoint.node, found, pending.deadline)
    return nil
  end
  if skipped > 0 then
    table.remove(replies, 1)
  end
  if request.confirm and self.config.replicas > 0 then
    replies.unconfirmed, problem = self:confirm(pending, connection)
    if problem then
      self.topology:invalidate()
    end
  else
    connection:release()
  end
  return replies
end

--- Sends a request, and leaves the waiting to `finish`.
---@param request jobq.Request
---@param deadline? number
---@return jobq.Pending
function Router:begin(request, deadline)
  local pending = { request = request, deadline = deadline or self:deadline() }
  self:send(pending)
  return pending
end

---@param pending jobq.Pending
---@return nil
---@return string message
---@return string code
local function give_up(pending)
  local last = pending.failure --[[@as jobq.Failure]]
  local message, size = last.message, #pending.request.bytes
  if size > LEAST_SIZE_LIMIT and (pending.hung_up and last.kind == "connection" or last.kind == "Protocol error") then
    local hint = "%s; a request of %.1f MiB may be past Redis's client-query-buffer-limit or proto-max-bulk-len"
    message = hint:format(message, size / 2 ^ 20)
  elseif (pending.replies_cut or 0) >= SUSPICIOUS_CUTS and not pending.request.writes then
    message = message .. "; the reply may be past Redis's client-output-buffer-limit"
  end
  -- A script that was applied does not fail in these ways when it is sent again, so they prove that it was not.
  if pending.uncertain and last.code ~= "full" and last.code ~= "schema" then
    return nil, message .. " (the request may have been applied)", "unknown"
  end
  return nil, message, last.code
end

---@param pending jobq.Pending
---@return jobq.Replies?
---@return string? message
---@return string? code
function Router:finish(pending)
  local pause, hops = FIRST_PAUSE, 0
  while true do
    local replies = self:receive(pending)
    if replies then
      return replies
    end
    local last = pending.failure --[[@as jobq.Failure]]
    local left = pending.deadline - core.now()
    self:note_timeout(pending)
    if last.reroute then
      self.topology:invalidate()
    end
    if pending.request.smaller and (pending.replies_cut or 0) >= SUSPICIOUS_CUTS then
      pending.request, pending.replies_cut, pause = pending.request.smaller(), 0, FIRST_PAUSE
    end
    hops = hops + 1
    if (pending.is_mended or pending.redirect_to) and hops <= MAX_HOPS and left > 0 then
      self:send(pending)
    elseif not last.temporary or pending.request.once or left <= FIRST_PAUSE then
      return give_up(pending)
    else
      -- The last try still needs time for its reply, or a clear refusal would end as an unknown outcome.
      local too_late = left < pause + math.min(self.config.timeout / 10, 0.1)
      runtime.current().sleep(too_late and left or pause)
      if too_late then
        return give_up(pending)
      end
      pause, hops = math.min(pause * 2, LONGEST_PAUSE), 0
      self:send(pending)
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
