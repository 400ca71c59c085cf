-- Stand-ins for what Kong, APISIX, Lapis and the stream module do to nginx. Each is loaded in nginx's init phase.
-- luacheck: globals ngx
local Semaphore = require("ngx.semaphore")

local frameworks = { connections = {}, lookups = 0 }

local POOL_THREADS = 4

--- A database connection is a real socket to the spec's Redis, so that nginx's pool decides whether it is reused.
local function open_database()
  local socket = ngx.socket.tcp()
  assert(socket:connect("127.0.0.1", frameworks.database_port, { pool = "database" }))
  table.insert(frameworks.connections, socket:getreusedtimes() > 0 and "reused" or "new")
  return socket
end

local function query(socket, text)
  assert(socket:send(("RPUSH queries %q\r\n"):format(text)))
  return assert(socket:receive())
end

local function resolve(host)
  frameworks.lookups = frameworks.lookups + 1
  return host == "localhost" and "127.0.0.1" or host
end

--- Gives each new socket a `connect` of its own, which hides nginx's.
local function replace_connect(connect)
  local new_socket = ngx.socket.tcp
  function ngx.socket.tcp()
    local socket = new_socket()
    local original = socket.connect
    function socket.connect(...)
      return connect(original, ...)
    end
    return socket
  end
end

--- Runs callbacks in a few timers that last as long as the process. A repeating one never overlaps itself.
local function pool_timers()
  local at = ngx.timer.at
  local due, wake = {}, nil
  local function serve()
    while not ngx.worker.exiting() do
      if wake:wait(0.05) then
        require("table.clear")(ngx.ctx)
        table.remove(due, 1)()
      end
    end
  end
  local function make_due(_, call)
    table.insert(due, call)
    wake:post(1)
  end
  rawset(_G, "native_timer_at", at)
  rawset(_G, "native_timer_every", ngx.timer.every)
  function ngx.timer.at(delay, callback, ...)
    local count, arguments = select("#", ...), { ... }
    return at(delay, make_due, function()
      local ok, problem = pcall(callback, ngx.worker.exiting(), unpack(arguments, 1, count))
      if not ok then
        ngx.log(ngx.ERR, problem)
      end
    end)
  end
  function ngx.timer.every(interval, callback, ...)
    local function again(premature, ...)
      callback(premature, ...)
      ngx.timer.at(interval, again, ...)
    end
    return ngx.timer.at(interval, again, ...)
  end
  function frameworks.init_worker()
    wake = Semaphore.new()
    for _ = 1, POOL_THREADS do
      at(0, serve)
    end
  end
  --- A thread that has been ended leaves one waiter fewer.
  function frameworks.is_pool_whole()
    return wake:count() == -POOL_THREADS
  end
end

function frameworks.init_worker() end

function frameworks.kong()
  pool_timers()
  local sleep = ngx.sleep
  function ngx.sleep(seconds)
    if ngx.get_phase():find("^init") then
      return require("socket").sleep(seconds)
    end
    return sleep(seconds)
  end
  replace_connect(function(connect, socket, host, ...)
    return connect(socket, host:find("^unix:") and host or resolve(host), ...)
  end)
  local db = { audit_events = {} }
  function db.connect()
    ngx.ctx.database = ngx.ctx.database or open_database()
    return true
  end
  function db.setkeepalive()
    local socket = ngx.ctx.database
    ngx.ctx.database = nil
    return not socket or socket:setkeepalive()
  end
  function db.audit_events.insert(_, row)
    return query(ngx.ctx.database, row.event .. " " .. row.path)
  end
  local function get_path()
    return ngx.var.uri
  end
  rawset(_G, "kong", { db = db, request = { get_path = get_path }, response = { exit = ngx.exit } })
end

function frameworks.apisix()
  replace_connect(function(connect, socket, host, port, options)
    if host:find("^unix:") and not options then -- The options are in the place of the port, and are lost.
      return connect(socket, host)
    end
    return connect(socket, resolve(host), port, options)
  end)
  local new_socket = ngx.socket.tcp
  function ngx.socket.tcp()
    return ngx.get_phase():find("^init") and require("socket").tcp() or new_socket()
  end
  rawset(math, "randomseed", function() end)
  local mysql = {}
  function mysql.new()
    return setmetatable({}, { __index = mysql })
  end
  function mysql:connect()
    self.socket = open_database()
    return true
  end
  function mysql:query(text)
    return query(self.socket, text)
  end
  function mysql:set_keepalive()
    return self.socket:setkeepalive()
  end
  package.loaded["resty.mysql"] = mysql
end

--- The stream module has a phase of its own, and none of the functions for HTTP. Here `access` plays that phase.
function frameworks.stream()
  local get_phase = ngx.get_phase
  function ngx.get_phase()
    local phase = get_phase()
    return phase == "access" and "preread" or phase
  end
  for _, name in ipairs({ "req", "resp", "location", "header" }) do
    rawset(ngx, name, nil)
  end
end

function frameworks.lapis()
  local context, db = {}, {}
  function context.run_after_dispatch()
    local socket = ngx.ctx.database
    ngx.ctx.database = nil
    if socket then
      assert(socket:setkeepalive())
    end
  end
  function db.query(_, value)
    ngx.ctx.database = ngx.ctx.database or open_database()
    query(ngx.ctx.database, value)
    if value == "raises" then
      error("the query failed")
    elseif value == "hangs" then
      ngx.sleep(600)
    end
  end
  package.loaded["lapis.nginx.context"] = context
  package.loaded["lapis.db"] = db
end

return frameworks
