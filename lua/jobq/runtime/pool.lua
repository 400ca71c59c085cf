-- Where connections go, and those of them that are idle. A runtime knows nothing else about a server.
local read_file = require("jobq.util.read_file")

---@class jobq.Target
---@field node jobq.Node
---@field tls? table
---@field identity string only connections with the same identity may stand in for each other
---@field unbounded? boolean its users block on their connections, so they must never queue for one

---@class jobq.Pool: jobq.Target
---@field idle table[] the core's sockets; nginx keeps its own, under a name
---@field key string
---@field address? string the one of the host's addresses that last worked
---@field loaded? {files: string, context: any}
local Pool = {}
Pool.__index = Pool

-- By key, how often a pool has been cleared. nginx's pools cannot be emptied, so this is part of their names. It is
-- kept here because the clients in one nginx worker share those pools.
local generations = {} ---@type table<string, integer>

---@param target jobq.Target
---@return jobq.Pool
function Pool.new(target)
  local self = setmetatable(target, Pool) --[[@as jobq.Pool]]
  self.idle, self.key = {}, target.node.name .. " " .. target.identity
  return self
end

--- Closes the core's sockets. Those of nginx are shared with other clients, and stay.
function Pool:close()
  for _, socket in ipairs(self.idle) do
    socket:close()
  end
  self.idle = {}
end

--- Makes sure that no connection which is idle now is used again.
function Pool:clear()
  self:close()
  generations[self.key] = self:generation() + 1
end

---@return integer
function Pool:generation()
  return generations[self.key] or 0
end

--- What `load` makes of the TLS files. They are read for each new connection, and loaded again if they have changed.
---@param load fun(tls: table): any, string?
---@return any context
---@return string? problem
---@return boolean? final not if the files have worked before: they may be half-way through a renewal
function Pool:tls_context(load)
  local tls, contents = self.tls or {}, {}
  for i, option in ipairs({ "ca_file", "cert_file", "key_file" }) do
    contents[i] = tls[option] and read_file(tls[option]) or ""
  end
  local files = table.concat(contents, "\0")
  if not self.loaded or self.loaded.files ~= files then
    local context, problem = load(tls)
    if not context then
      return nil, problem, not self.loaded
    end
    self.loaded = { files = files, context = context }
  end
  return self.loaded.context
end

return Pool
