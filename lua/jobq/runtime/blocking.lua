-- The runtime of plain Lua: every wait blocks the process, and a task runs to its end when it is spawned.
local core = require("jobq.core")

local blocking = { sleep = core.sleep }

local MAX_IDLE = 4

---@param pool jobq.Pool
---@param socket table
---@param deadline number
---@return boolean?, string?, boolean?
local function secure(pool, socket, deadline)
  local tls = pool.tls --[[@as table]]
  local problem
  if not pool.tls_context then
    pool.tls_context, problem = core.tls(tls.verify, tls.ca_file, tls.cert_file, tls.key_file)
  end
  if problem then
    return nil, problem, true
  end
  local ok, final
  ok, problem, final = pool.tls_context:secure(socket, tls.server_name or pool.node.host, deadline)
  if not ok and (not final or problem:find("wrong version number")) then
    problem = "no TLS handshake (" .. problem .. "); does this port speak TLS?"
  end
  return ok, problem, final
end

function blocking.connect(pool, deadline)
  local idle = pool.idle
  while idle[1] do
    local socket = table.remove(idle)
    if socket:reusable() then
      return socket, "reused"
    end
    socket:close()
  end
  local socket, problem, final = core.connect(pool.node.host, pool.node.port, deadline)
  if socket and pool.tls then
    local ok
    ok, problem, final = secure(pool, socket, deadline)
    if not ok then
      socket = socket:close()
    end
  end
  return socket, socket and "new" or problem, final
end

function blocking.release(pool, socket)
  -- No connection may cross the fork that follows nginx's init phase.
  if ngx and ngx.get_phase() == "init" or #pool.idle >= MAX_IDLE then
    socket:close()
  else
    table.insert(pool.idle, socket)
  end
end

function blocking.spawn(fn, ...)
  return { pcall(fn, ...) }
end

function blocking.wait(task)
  return task[1], task[2]
end

function blocking.cancel() end

return blocking --[[@as jobq.Runtime]]
