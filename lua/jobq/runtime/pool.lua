-- Where connections go, and those of them that are idle. A runtime knows nothing else about a server.

---@class jobq.Target
---@field node jobq.Node
---@field tls? table
---@field identity string only connections with the same identity may stand in for each other
---@field unbounded? boolean its users block on their connections, so they must never queue for one

---@class jobq.Pool: jobq.Target
---@field idle table[] the core's sockets; nginx keeps its own, under a name
---@field generation integer part of that name, since nginx's pools cannot be emptied but only left to expire
---@field tls_context? any
local Pool = {}
Pool.__index = Pool

---@param target jobq.Target
---@return jobq.Pool
function Pool.new(target)
  local self = setmetatable(target, Pool) --[[@as jobq.Pool]]
  self.idle, self.generation = {}, 1
  return self
end

--- Closes the core's sockets. Those of nginx are shared with other clients, and stay.
function Pool:close()
  for _, socket in ipairs(self.idle) do
    socket:close()
  end
  self.idle, self.tls_context = {}, nil
end

--- Makes sure that no connection which is idle now is used again.
function Pool:clear()
  self:close()
  self.generation = self.generation + 1
end

return Pool
