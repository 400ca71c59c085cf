-- The runtime of nginx: cosockets in nginx's own pools, and light threads. Every wait yields to the event loop.
local core = require("jobq.core")
local native = require("jobq.runtime.native")
local read_file = require("jobq.util.read_file")

local POOL_SIZE, BACKLOG = 32, 65536 -- past the pool's size, callers queue for a connection
local IDLE_MILLISECONDS = 60000
local READ_BYTES = 65536
local LOOKUP_SLACK = 0.005 -- so that the socket's own timeout comes first where it applies

local nginx = { spawn = ngx.thread.spawn, wait = ngx.thread.wait, cancel = ngx.thread.kill }

---@class jobq.NginxSemaphore: jobq.Semaphore
---@field units table
local Semaphore = {}
Semaphore.__index = Semaphore

function Semaphore:post(count)
  self.units:post(count)
end

function Semaphore:wait(seconds)
  ngx.update_time()
  return self.units:wait(math.max(seconds, 0.001)) == true
end

function nginx.semaphore()
  return setmetatable({ units = require("ngx.semaphore").new() }, Semaphore)
end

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

---@param tls table
---@return table? identity
---@return string? problem
local function load_identity(tls)
  local ssl = require("ngx.ssl")
  local pem, problem = read_file(tls.cert_file)
  local chain, key
  if pem then
    chain, problem = ssl.parse_pem_cert(pem)
  end
  if chain then
    pem, problem = read_file(tls.key_file or tls.cert_file)
  end
  if chain and pem then
    key, problem = ssl.parse_pem_priv_key(pem)
  end
  if not key then
    return nil, ("cannot use tls.%s: %s"):format(chain and "key_file" or "cert_file", problem)
  end
  return { chain = chain, key = key }
end

---@param pool jobq.Pool
---@param tcp table
---@return string? problem
---@return boolean? final
local function secure(pool, tcp)
  local tls = pool.tls --[[@as table]]
  if tls.cert_file then
    local identity, problem, final = pool:tls_context(load_identity)
    problem = problem or select(2, tcp:setclientcert(identity.chain, identity.key))
    if problem then
      return problem, final
    end
  end
  local ok, problem = tcp:sslhandshake(false, tls.server_name or pool.node.host, tls.verify)
  if ok then
    return nil
  elseif problem:find("^%d+: ") then
    return "TLS certificate not accepted: " .. problem .. " (nginx trusts only its lua_ssl_trusted_certificate)", true
  elseif problem:find("host mismatch") then
    return "TLS certificate is for another name (nginx matches only DNS names: see option 'tls.server_name')", true
  elseif problem == "timeout" or problem:find("certificate") then
    return "TLS failed: " .. problem, problem ~= "timeout"
  end
  local causes = "a Redis with only TLS 1.3 needs that in nginx's lua_ssl_protocols; or is Redis at its maxclients?"
  return ("TLS failed: %s (%s)"):format(problem, causes)
end

--- A socket's timeout does not cover the lookup of a name, so this connects in a thread that it can give up on.
---@param node jobq.Node
---@param tcp table
---@param options table
---@param deadline number
---@return any ok
---@return string? problem
local function connect_by_name(node, tcp, options, deadline)
  local ended, ok, problem = false, nil, "timeout while nginx's resolver looked up the name"
  local attempt = nginx.spawn(function()
    ok, problem = tcp:connect(node.host, node.port, options)
    ended = true
  end)
  if ended then
    nginx.wait(attempt)
    return ok, problem
  end
  ngx.update_time()
  local timer = nginx.spawn(nginx.sleep, deadline - core.now() + LOOKUP_SLACK)
  ngx.thread.wait(attempt, timer)
  nginx.cancel(attempt)
  nginx.cancel(timer)
  return ok, problem
end

function nginx.connect(pool, deadline)
  if pool.tls and pool.tls.ca_file and pool.tls.verify then -- Ignoring it would let another CA's certificate pass.
    return nil, "nginx cannot use option 'tls.ca_file': name that file in lua_ssl_trusted_certificate instead", true
  end
  local node, socket = pool.node, setmetatable({ tcp = ngx.socket.tcp() }, Socket)
  local name = ("jobq %s %d"):format(pool.key, pool:generation())
  local options = { pool = name, pool_size = POOL_SIZE, backlog = not pool.unbounded and BACKLOG or nil }
  socket:set_deadline(deadline)
  local ok, problem
  if node.port and not (node.host:find(":") or node.host:find("^[%d.]+$")) then
    ok, problem = connect_by_name(node, socket.tcp, options, deadline)
  elseif node.port then
    ok, problem = socket.tcp:connect(node.host:find(":") and "[" .. node.host .. "]" or node.host, node.port, options)
  else
    -- APISIX's connect drops the options here, and without the pool's name all databases and logins would share one.
    ok, problem = native.connect_of(socket.tcp)(socket.tcp, "unix:" .. node.host, options)
  end
  if problem and problem:find("no resolver") then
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
