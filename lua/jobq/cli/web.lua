-- jobq web: the dashboard on loopback, in an nginx that lives as long as this command.
local core = require("jobq.core")
local process = require("jobq.process")
local exit = require("jobq.cli.exit")
local host = require("jobq.web.host")
local jobq = require("jobq")
local output = require("jobq.cli.output")
local values = require("jobq.cli.values")

local web = {}

---@param command any
function web.describe(command)
  command
    :option("--port", "The port on 127.0.0.1. Default: a free one.")
    :argname("<port>")
    :convert(values.whole(1, 65535))
  command:flag("--writable", "Allow retrying, cancelling and pausing.")
  command:option("--nginx", "The nginx or openresty program to run."):argname("<path>")
end

--- Runs nginx until a signal or its own end.
---@param nginx jobq.Nginx
---@param prefix string
---@param address string printed once nginx listens
---@return boolean asked to stop
local function supervise(nginx, prefix, address)
  local signal = process.await_signal(0)
  local announced = false
  -- nginx's Lua finds lua-resty-core on its default path, which this runtime's variables could hide.
  local argv =
    { "env", "-u", "LUA_PATH", "-u", "LUA_CPATH", nginx.program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr" }
  local pid = assert(process.spawn(argv, nil, "KILL", "new_session"))
  while signal ~= "INT" and signal ~= "QUIT" and signal ~= "TERM" and signal ~= "HUP" do
    if process.reap(pid) then
      return false
    elseif not announced and os.rename(prefix .. "nginx.pid", prefix .. "nginx.pid") then
      output.line("%s", address)
      announced = true
    end
    signal = process.await_signal(announced and 60 or 0.01)
  end
  process.kill(pid, "KILL") -- it has nothing to save, and may be waiting for Redis
  process.wait(pid)
  return true
end

---@param args table
---@param client_options table
---@return integer
function web.run(args, client_options)
  local port = args.port or assert(process.free_port())
  local token = core.token()
  local nginx, no_nginx = host.find_nginx(args.nginx)
  local jit_core, no_core = host.find_core()
  if not (nginx and jit_core) then
    for _, problem in pairs({ no_nginx, no_core }) do
      output.note("%s", problem)
    end
    return exit.FAILURE
  end
  local client = jobq.new(client_options) --[[@as any]]
  exit.unless(client:queues())
  client:close()

  local prefix = assert(process.temp_dir()) .. "/"
  local files = host.files(nginx, jit_core, port)
  files.settings = core.pack({ client = client_options, token = token, writable = args.writable }, "settings")
  for name, content in pairs(files) do
    local file = assert(io.open(prefix .. name, "wb"))
    file:write(content)
    file:close()
  end
  local asked = supervise(nginx, prefix, ("http://127.0.0.1:%d/?token=%s"):format(port, token))
  process.wait(assert(process.spawn({ "rm", "-rf", prefix })))
  if not asked then
    exit.fail("nginx has stopped, for the reason above")
  end
  return exit.OK
end

return web
