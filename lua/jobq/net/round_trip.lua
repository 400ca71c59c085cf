-- Many requests in one round trip to each node, where each request succeeds or fails by itself. It loads scripts and
-- follows redirects, and leaves any other retry to the caller.

local MAX_HOPS = 5

--- Once the round trip is over, a request has either `replies` or `failure`.
---@class jobq.BatchedRequest: jobq.Request
---@field reads? boolean its commands read keys that may have the wrong type, and such an error stays among the replies
---@field replies? any[]
---@field failure? jobq.Failure
---@field node? jobq.Node

---@class jobq.RoundTrip
---@field router jobq.Router
---@field strlists? boolean see src/redis/reader.c
---@field groups {requests: jobq.BatchedRequest[], pending: jobq.Pending}[]
local RoundTrip = {}
RoundTrip.__index = RoundTrip

--- Nodes are taken in the order of their names, so that two callers cannot deadlock over nginx's pools.
---@param requests jobq.BatchedRequest[]
function RoundTrip:send(requests)
  local router, deadline, by_node, names = self.router, self.router:deadline(), {}, {}
  if router.config.cluster and requests[1] then
    router.topology:locate(requests[1].slot, deadline) -- This reads the slot map if it is needed.
  end
  for _, request in ipairs(requests) do
    local name = router:owner(request.slot)
    if not by_node[name] then
      by_node[name], names[#names + 1] = { requests = {}, parts = {}, count = 0 }, name
    end
    local group = by_node[name]
    request.count = request.count or 1
    request.failure = nil
    table.insert(group.requests, request)
    table.insert(group.parts, router.loader:bytes(request))
    group.count = group.count + request.count
  end
  table.sort(names)
  self.groups = {}
  for i, name in ipairs(names) do
    local group = by_node[name]
    local joined = { slot = group.requests[1].slot, bytes = table.concat(group.parts), count = group.count }
    joined.once, joined.keeps_errors, joined.strlists = true, true, self.strlists
    group.pending, group.parts, self.groups[i] = router:begin(joined, deadline), nil, group
  end
end

--- Gives a request its part of a node's replies. Returns whether it has to follow a redirect.
---@param request jobq.BatchedRequest
---@param replies jobq.Replies
---@param first integer
---@return boolean redirected
function RoundTrip:distribute(request, replies, first)
  local last = first + request.count - 1
  request.replies = table.move(replies, first, last, 1, {})
  for position = first, replies.errors and last or 0 do
    local text = type(replies[position]) == "table" and replies[position].err
    if text and not (request.reads and text:find("^WRONGTYPE")) then
      local attempt = { request = request, node = request.node, deadline = 0 }
      request.replies = nil
      request.failure = self.router:handle_error(attempt, text)
      if request.failure.reroute and not attempt.redirect_to then
        self.router.topology:invalidate()
        self.router:endpoint(request.node).pool:clear()
      end
      return attempt.redirect_to ~= nil
    end
  end
  return false
end

--- Takes in every node's replies, and returns the requests that can be sent again at once. Loading has to wait until
--- all nodes have answered, since it needs a connection of its own.
---@return jobq.BatchedRequest[]
function RoundTrip:collect()
  local router, again, refused = self.router, {}, {}
  for _, group in ipairs(self.groups) do
    group.pending.deadline = router:deadline()
    local replies, first = router:finish(group.pending), 1
    for _, request in ipairs(group.requests) do
      request.node = group.pending.node
      if not replies then
        request.failure = group.pending.failure
      elseif self:distribute(request, replies, first) then
        again[#again + 1] = request
      elseif request.failure then
        refused[#refused + 1] = request
      end
      first = first + request.count
    end
  end
  local deadline = refused[1] and router:deadline()
  for _, request in ipairs(refused) do
    local resend
    request.failure, resend = router:mend(request, request.node, request.failure, deadline)
    if resend then
      again[#again + 1] = request
    end
  end
  return again
end

--- Waits for the replies. Its time starts now, since the caller may have run handlers after sending.
function RoundTrip:receive()
  local again = self:collect()
  for _ = 2, MAX_HOPS do
    if not again[1] then
      return
    end
    self:send(again)
    again = self:collect()
  end
end

--- Sends the requests, and leaves the waiting to `receive`.
---@param router jobq.Router
---@param requests jobq.BatchedRequest[]
---@param options? {strlists: boolean}
---@return jobq.RoundTrip
return function(router, requests, options)
  local self = setmetatable({ router = router, strlists = options and options.strlists }, RoundTrip)
  self:send(requests)
  return self
end
