-- A private redis-server on a free loopback port.
local Endpoint = require("jobq.net.endpoint")
local check = require("jobq.util.check")
local core = require("jobq.core")
local process = require("jobq.process")
local read_file = require("jobq.util.read_file")
local url = require("jobq.util.url")

local START_WITHIN = 20
local START_TRIES = 5

-- The shell gets SIGTERM when this process ends, however that happens, and cleans up. SIGUSR1 leaves the files.
local WRAPPER = [[
dir=$1; shift
trap 'keep=; stop=1' TERM INT HUP; trap 'keep=1; stop=1' USR1
"$@" </dev/null & server=$!
[ -n "$stop" ] || wait $server
[ -n "$stop" ] || keep=1
kill -9 $server 2>/dev/null; wait $server 2>/dev/null
[ -n "$keep" ] || rm -rf "$dir"
]]

local OPTIONS = { config = check.table, command = check.string }

---@class jobq.Server
---@field url string
---@field port integer
---@field socket string
---@field dir string
---@field pid? integer
---@field _options table
---@field _wrapper? integer
---@field _owner integer
---@field _guard? any
local Server = {}
Server.__index = Server

---@param self jobq.Server
---@return string path
local function write_config(self)
  local path = self.dir .. "/jobq-testing.conf" -- testing.reset knows such a server by this name.
  local file = assert(io.open(path, "w"))
  file:write(('bind 127.0.0.1\nport %d\nunixsocket "%s"\ndir "%s"\n'):format(self.port, self.socket, self.dir))
  file:write('save ""\npidfile redis.pid\n')
  for directive, value in pairs(self._options.config or {}) do
    file:write(type(directive) == "string" and directive .. " " or "", tostring(value), "\n")
  end
  file:close()
  return path
end

--- Ends the server, and leaves its files.
---@param self jobq.Server
local function terminate(self)
  if self._wrapper then
    process.kill(self._wrapper, "USR1")
    process.wait(self._wrapper)
  end
  self._wrapper = nil
  self.pid = nil
end

--- Asks on the Unix socket, which no other server can be listening on.
---@param self jobq.Server
---@return boolean started
local function launch(self)
  local command = self._options.command or os.getenv("JOBQ_REDIS_SERVER") or "redis-server"
  os.remove(self.dir .. "/redis.pid")
  local argv = { "/bin/sh", "-c", WRAPPER, "jobq-redis", self.dir, command, write_config(self) }
  self._wrapper = assert(process.spawn(argv, self.dir .. "/redis.log", "TERM"))
  local endpoint = Endpoint.new(url.node(self.socket), {})
  local deadline = core.now() + START_WITHIN
  while core.now() < deadline do
    local _, problem = endpoint:ask({ "PING" }, deadline)
    endpoint:close()
    self.pid = tonumber(read_file(self.dir .. "/redis.pid") or "")
    if self.pid and not (problem and (problem.kind == "connection" or problem.kind == "LOADING")) then
      return true
    elseif process.reap(self._wrapper) then
      self._wrapper = nil
      return false
    end
    core.sleep(0.003)
  end
  terminate(self)
  return false
end

local methods = {}

--- Stops the server and removes its files.
---@param self jobq.Server
---@return true
function methods.stop(self)
  if self._owner == core.pid() then
    self._owner = 0
    terminate(self)
    process.wait(assert(process.spawn({ "rm", "-rf", self.dir })))
  end
  return true
end

---@param self jobq.Server
local function fail(self)
  local said = (read_file(self.dir .. "/redis.log") or ""):sub(-1000)
  methods.stop(self)
  error("jobq: redis-server did not start; is it installed? It said: " .. said, 0)
end

--- Kills the server as a crash would, and keeps its files.
---@param self jobq.Server
function methods.kill(self)
  terminate(self)
  return true
end

--- Starts the server again, on the same port and files; kills it first if it is running.
---@param self jobq.Server
function methods.restart(self)
  terminate(self)
  if not launch(self) then
    fail(self)
  end
  return true
end

methods.close = methods.stop
check.methods(Server, methods)
Server.__close = methods.stop
Server.__gc = methods.stop

---@param options? {config?: table, command?: string}
---@return jobq.Server
return function(options)
  local given = check.options(options, OPTIONS)
  local self = setmetatable({ dir = assert(process.temp_dir()), _options = given, _owner = core.pid() }, Server)
  self.socket = self.dir .. "/redis.sock"
  if newproxy then -- LuaJIT finalizes only userdata.
    self._guard = newproxy(true)
    getmetatable(self._guard).__gc = function()
      methods.stop(self)
    end
  end
  for _ = 1, START_TRIES do -- Another process can take the port first.
    self.port = assert(process.free_port())
    self.url = "redis://127.0.0.1:" .. self.port
    if launch(self) then
      return self
    elseif not (read_file(self.dir .. "/redis.log") or ""):find("already in use") then
      break
    end
  end
  return fail(self) --[[@as jobq.Server]]
end
