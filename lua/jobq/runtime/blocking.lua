-- The transport of plain Lua: the core's sockets, with a pool for each endpoint.
local core = require("jobq.core")

--- A transport carries bytes, and knows nothing of Redis. Its sockets have send, receive and close.
---@class jobq.Runtime
--- `open` gives a socket and whether it is new; or nil, the problem, and whether that is final.
---@field open fun(endpoint: jobq.Endpoint, deadline: number): table?, string|boolean?, boolean?
---@field keep fun(endpoint: jobq.Endpoint, socket: table)
---@field sleep fun(seconds: number)

local blocking = { sleep = core.sleep }

local MAX_IDLE = 4

---@param endpoint jobq.Endpoint
---@param socket table
---@param deadline number
---@return boolean?, string?, boolean?
local function secure(endpoint, socket, deadline)
  local tls = endpoint.tls --[[@as table]]
  local problem
  if not endpoint.tls_context then
    endpoint.tls_context, problem = core.tls(tls.verify, tls.ca_file, tls.cert_file, tls.key_file)
  end
  if problem then
    return nil, problem, true
  end
  local ok, final
  ok, problem, final = endpoint.tls_context:secure(socket, tls.server_name or endpoint.node.host, deadline)
  if not ok and (not final or problem:find("wrong version number")) then
    problem = "no TLS handshake (" .. problem .. "); does this port speak TLS?"
  end
  return ok, problem, final
end

function blocking.open(endpoint, deadline)
  local idle = endpoint.idle
  while idle[1] do
    local socket = table.remove(idle)
    if socket:reusable() then
      return socket, false
    end
    socket:close()
  end
  local socket, problem, final = core.connect(endpoint.node.host, endpoint.node.port, deadline)
  if socket and endpoint.tls then
    local ok
    ok, problem, final = secure(endpoint, socket, deadline)
    if not ok then
      socket = socket:close()
    end
  end
  return socket, socket and true or problem, final
end

function blocking.keep(endpoint, socket)
  -- In nginx this serves only init_by_lua, and no connection may cross the fork that follows.
  if ngx or #endpoint.idle >= MAX_IDLE then
    socket:close()
  else
    table.insert(endpoint.idle, socket)
  end
end

return blocking --[[@as jobq.Runtime]]
