-- The transport of nginx: cosockets, which yield to the event loop, in nginx's own pools.
local core = require("jobq.core")

local POOL_SIZE, BACKLOG = 32, 65536 -- past the pool's size, callers queue for a connection
local IDLE_MILLISECONDS = 60000
local READ_BYTES = 65536

local cosocket = {}

---@param seconds number
function cosocket.sleep(seconds)
  ngx.sleep(math.max(seconds, 0.001))
end

--- The name holds everything that a connection's state depends on.
---@param endpoint jobq.Endpoint
---@param generation integer a pool cannot be emptied, only left to expire
---@return table
local function pool_of(endpoint, generation)
  local identity = core.sha1(core.pack({ endpoint.login, endpoint.tls }, "login"))
  return {
    pool = ("jobq %s %s %d"):format(endpoint.node.name, identity, generation),
    pool_size = POOL_SIZE,
    -- A listener blocks on its connection, so it must not queue behind other listeners.
    backlog = not endpoint.login.purpose and BACKLOG or nil,
    generation = generation,
  }
end

---@class jobq.Cosocket
---@field tcp table
---@field endpoint jobq.Endpoint
---@field pool table
---@field reused? boolean
local Socket = {}
Socket.__index = Socket

--- nginx adds a timeout to its cached time, which lags behind after Lua has computed.
---@param deadline number
function Socket:limit(deadline)
  ngx.update_time()
  self.tcp:settimeout(math.max(math.ceil((deadline - core.now()) * 1000), 1))
end

---@param bytes string
---@param deadline number
function Socket:send(bytes, deadline)
  self:limit(deadline)
  return self.tcp:send(bytes)
end

---@param deadline number
function Socket:receive(deadline)
  self:limit(deadline)
  local bytes, problem = self.tcp:receiveany(READ_BYTES)
  -- nginx drops the idle connections that are closed, but not those that have gone silent as this one has.
  if problem == "timeout" and self.reused and self.endpoint.pool == self.pool then
    self.endpoint.pool = pool_of(self.endpoint, self.pool.generation + 1)
  end
  return bytes, problem
end

function Socket:close()
  self.tcp:close()
end

---@param path string
---@param parse fun(pem: string): any, string?
---@return any parsed
---@return string? problem
local function read_pem(path, parse)
  local file, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local pem = file:read("*a")
  file:close()
  return parse(pem or "")
end

---@param endpoint jobq.Endpoint
---@param tcp table
---@return string? problem
local function present_certificate(endpoint, tcp)
  local tls = endpoint.tls --[[@as table]]
  if not endpoint.tls_context then
    local ssl = require("ngx.ssl")
    local chain, chain_problem = read_pem(tls.cert_file, ssl.parse_pem_cert)
    local key, key_problem = read_pem(tls.key_file or tls.cert_file, ssl.parse_pem_priv_key)
    if not (chain and key) then
      return ("cannot use tls.%s: %s"):format(chain and "key_file" or "cert_file", chain_problem or key_problem)
    end
    endpoint.tls_context = { chain, key }
  end
  return select(2, tcp:setclientcert(endpoint.tls_context[1], endpoint.tls_context[2]))
end

---@param endpoint jobq.Endpoint
---@param tcp table
---@return string? problem
---@return boolean? final
local function secure(endpoint, tcp)
  local tls = endpoint.tls --[[@as table]]
  local problem = tls.cert_file and present_certificate(endpoint, tcp)
  if problem then
    return problem, true
  end
  local ok
  ok, problem = tcp:sslhandshake(false, tls.server_name or endpoint.node.host, tls.verify)
  if ok then
    return nil
  elseif problem:find("^%d+: ") then
    return "TLS certificate not accepted: " .. problem .. " (nginx trusts only its lua_ssl_trusted_certificate)", true
  elseif problem:find("host mismatch") then
    return "TLS certificate is for another name (nginx matches only DNS names: see option 'tls.server_name')", true
  end
  return "TLS failed: " .. problem, problem:find("certificate") ~= nil
end

function cosocket.open(endpoint, deadline)
  endpoint.pool = endpoint.pool or pool_of(endpoint, 1)
  local node = endpoint.node
  local socket = setmetatable({ tcp = ngx.socket.tcp(), endpoint = endpoint, pool = endpoint.pool }, Socket)
  socket:limit(deadline)
  local ok, problem
  if node.port then
    ok, problem =
      socket.tcp:connect(node.host:find(":") and "[" .. node.host .. "]" or node.host, node.port, endpoint.pool)
  else
    ok, problem = socket.tcp:connect("unix:" .. node.host, endpoint.pool)
  end
  if not ok and problem:find("no resolver") then
    return nil, "nginx needs a 'resolver' directive to look up a host name, even localhost; or give an IP address", true
  elseif not ok then
    return nil, problem
  end
  local fresh, final = socket.tcp:getreusedtimes() == 0, nil
  socket.reused = not fresh
  if fresh and endpoint.tls then
    socket:limit(deadline)
    problem, final = secure(endpoint, socket.tcp)
  end
  if problem then
    socket:close()
    return nil, problem, final
  end
  return socket, fresh
end

function cosocket.keep(_, socket)
  if not socket.tcp:setkeepalive(IDLE_MILLISECONDS) then
    socket:close()
  end
end

return cosocket --[[@as jobq.Runtime]]
