-- The runtime of nginx: cosockets in nginx's own pools, and light threads. Every wait yields to the event loop.
local core = require("jobq.core")

local POOL_SIZE, BACKLOG = 32, 65536 -- past the pool's size, callers queue for a connection
local IDLE_MILLISECONDS = 60000
local READ_BYTES = 65536

local nginx = { spawn = ngx.thread.spawn, wait = ngx.thread.wait, cancel = ngx.thread.kill }

---@param seconds number
function nginx.sleep(seconds)
  ngx.sleep(math.max(seconds, 0.001))
end

---@class jobq.Cosocket
---@field tcp table
local Socket = {}
Socket.__index = Socket

--- nginx adds a timeout to its cached time, which lags behind after Lua has computed.
---@param deadline number
function Socket:set_deadline(deadline)
  ngx.update_time()
  self.tcp:settimeout(math.max(math.ceil((deadline - core.now()) * 1000), 1))
end

---@param bytes string
---@param deadline number
function Socket:send(bytes, deadline)
  self:set_deadline(deadline)
  return self.tcp:send(bytes)
end

---@param deadline number
function Socket:receive(deadline)
  self:set_deadline(deadline)
  local bytes, problem = self.tcp:receiveany(READ_BYTES) -- its third result would read as "final"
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

---@param pool jobq.Pool
---@param tcp table
---@return string? problem
local function present_certificate(pool, tcp)
  local tls = pool.tls --[[@as table]]
  if not pool.tls_context then
    local ssl = require("ngx.ssl")
    local chain, chain_problem = read_pem(tls.cert_file, ssl.parse_pem_cert)
    local key, key_problem = read_pem(tls.key_file or tls.cert_file, ssl.parse_pem_priv_key)
    if not (chain and key) then
      return ("cannot use tls.%s: %s"):format(chain and "key_file" or "cert_file", chain_problem or key_problem)
    end
    pool.tls_context = { chain, key }
  end
  return select(2, tcp:setclientcert(pool.tls_context[1], pool.tls_context[2]))
end

---@param pool jobq.Pool
---@param tcp table
---@return string? problem
---@return boolean? final
local function secure(pool, tcp)
  local tls = pool.tls --[[@as table]]
  local problem = tls.cert_file and present_certificate(pool, tcp)
  if problem then
    return problem, true
  end
  local ok
  ok, problem = tcp:sslhandshake(false, tls.server_name or pool.node.host, tls.verify)
  if ok then
    return nil
  elseif problem:find("^%d+: ") then
    return "TLS certificate not accepted: " .. problem .. " (nginx trusts only its lua_ssl_trusted_certificate)", true
  elseif problem:find("host mismatch") then
    return "TLS certificate is for another name (nginx matches only DNS names: see option 'tls.server_name')", true
  end
  return "TLS failed: " .. problem, problem:find("certificate") ~= nil
end

function nginx.connect(pool, deadline)
  local node, socket = pool.node, setmetatable({ tcp = ngx.socket.tcp() }, Socket)
  local name = ("jobq %s %s %d"):format(node.name, pool.identity, pool.generation)
  local options = { pool = name, pool_size = POOL_SIZE, backlog = not pool.unbounded and BACKLOG or nil }
  socket:set_deadline(deadline)
  local ok, problem
  if node.port then
    ok, problem = socket.tcp:connect(node.host:find(":") and "[" .. node.host .. "]" or node.host, node.port, options)
  else
    ok, problem = socket.tcp:connect("unix:" .. node.host, options)
  end
  if not ok and problem:find("no resolver") then
    return nil, "nginx needs a 'resolver' directive to look up a host name, even localhost; or give an IP address", true
  elseif not ok then
    return nil, problem
  end
  local fresh, final = socket.tcp:getreusedtimes() == 0, nil
  if fresh and pool.tls then
    socket:set_deadline(deadline)
    problem, final = secure(pool, socket.tcp)
  end
  if problem then
    socket:close()
    return nil, problem, final
  end
  return socket, fresh and "new" or "reused"
end

function nginx.release(_, socket)
  if not socket.tcp:setkeepalive(IDLE_MILLISECONDS) then
    socket:close()
  end
end

return nginx --[[@as jobq.Runtime]]
