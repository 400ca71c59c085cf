-- The runtime of plain Lua: every wait blocks the process, and a task runs to its end when it is spawned.
local core = require("jobq.core")

local blocking = { sleep = core.sleep }

local MAX_IDLE = 4

--- How to wait while one of the core's sockets is opened. The cqueues runtime has a way that does not block.
---@class jobq.Way
---@field resolve fun(pool: jobq.Pool, deadline: number): string[]?, string?
---@field await? fun(socket: table, event: "r"|"w", deadline: number): boolean whether there was time left to wait

---@type jobq.Way
local BLOCKING = {
  resolve = function(pool)
    return core.resolve(pool.node.host)
  end,
}

---@param tls table
local function load_tls(tls)
  return core.tls(tls.verify, tls.ca_file, tls.cert_file, tls.key_file)
end

---@param pool jobq.Pool
---@param socket table
---@param deadline number
---@param way jobq.Way
---@return boolean?, string?, boolean?
local function secure(pool, socket, deadline, way)
  local context, problem, final = pool:tls_context(load_tls)
  if not context then
    return nil, problem, final
  end
  local ok
  repeat
    ok, problem, final = context:secure(socket, pool.tls.server_name or pool.node.host, way.await and 0 or deadline)
  until problem ~= "timeout" or not (way.await and way.await(socket, "r", deadline))
  if not ok and (not final or problem:find("wrong version number")) then
    local hung_up = not final and problem ~= "timeout" and ", and is Redis below its maxclients" or ""
    problem = ("no TLS handshake (%s); does this port speak TLS%s?"):format(problem, hung_up)
  end
  return ok, problem, final
end

---@param address string or a path
---@param port? integer
---@param deadline number
---@param way? jobq.Way
---@return table?, string?, boolean?
function blocking.open(address, port, deadline, way)
  local socket, problem, final = core.begin_connect(address, port)
  local await = way and way.await
  local ok
  if not socket then
    return nil, problem, final
  end
  repeat
    ok, problem = socket:connected(await and 0 or deadline)
  until problem ~= "timeout" or not (await and await(socket, "w", deadline))
  return ok and socket or socket:close(), problem
end

--- Tries each address of the host in turn, with an equal share of the time that is left.
---@param pool jobq.Pool
---@param deadline number
---@param way jobq.Way
---@return table?, string?
local function open_tcp(pool, deadline, way)
  local addresses, problem = way.resolve(pool, deadline)
  if not addresses then
    return nil, problem
  end
  for i, address in ipairs(addresses) do
    if address == pool.address then
      table.insert(addresses, 1, table.remove(addresses, i))
    end
  end
  for i, address in ipairs(addresses) do
    local now = core.now()
    local socket, why = blocking.open(address, pool.node.port, now + (deadline - now) / (#addresses - i + 1), way)
    if socket then
      pool.address = address
      return socket
    end
    problem = problem or why
  end
  return nil, problem or "the host has no address"
end

---@param pool jobq.Pool
---@param deadline number
---@param way? jobq.Way
function blocking.connect(pool, deadline, way)
  way = way or BLOCKING
  local idle = pool.idle
  while idle[1] do
    local socket = table.remove(idle)
    if socket:reusable() then
      return socket, "reused"
    end
    socket:close()
  end
  local socket, problem, final
  if pool.node.port then
    socket, problem = open_tcp(pool, deadline, way)
  else
    socket, problem, final = blocking.open(pool.node.host, nil, deadline, way)
  end
  if socket and pool.tls then
    local ok
    ok, problem, final = secure(pool, socket, deadline, way)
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

function blocking.await_program(process, _, deadline)
  process:wait(deadline)
end

function blocking.forget_program() end

return blocking --[[@as jobq.Runtime]]
