-- A real nginx on loopback with its own prefix, and an HTTP client that can have many requests open at once.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local process = require("jobq.process")
local socket = require("socket")

local Nginx = {}
Nginx.__index = Nginx

local CONFIG = [[
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
${user}
worker_processes ${workers};
worker_rlimit_nofile 4096;
pid nginx.pid;
error_log error.log notice;
events { worker_connections 3000; }
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  init_by_lua_file ${dir}/init.lua;
  ${http}
  server {
    listen 127.0.0.1:${port} backlog=2048 ${listen};
    location ~ ^/run/(\d+)$ { content_by_lua_block { require("app").run(ngx.var[1]) } }
    ${server}
  }
}
]]

-- The module "app" is loaded once, before the fork, as an application's would be.
local INIT = [[
local jobq, core = require("jobq"), require("jobq.core")
local app = { jobq = jobq, core = core, begun = 0, options = core.unpack(%q) }
package.loaded.app = app
app.client = jobq.new(app.options)
app.q = app.client:queue("q")
local client, q, chunks = app.client, app.q, {}
local function reply(...)
  ngx.print(core.pack({ n = select("#", ...), ... }, "results"))
end
function app.run(number)
  chunks[number] = chunks[number] or assert(loadfile(ngx.config.prefix() .. number .. ".lua"))
  app.begun = app.begun + (ngx.var.args ~= "" and ngx.var.args and 1 or 0)
  reply(chunks[number](app, jobq, core, client, q, ngx.var.args))
end
]]

--- Sends a request, and leaves the answer to Nginx.finish. Options: `method`, `headers`, `body`.
function Nginx.begin(port, path, options)
  options = options or {}
  local headers = { Host = "127.0.0.1:" .. port, ["Content-Length"] = options.body and #options.body }
  for name, value in pairs(options.headers or {}) do
    headers[name] = value
  end
  local lines = { ("%s %s HTTP/1.0"):format(options.method or options.body and "POST" or "GET", path) }
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  local connection = assert(socket.connect("127.0.0.1", port))
  connection:settimeout(60)
  connection:send(table.concat(lines, "\r\n") .. "\r\n\r\n" .. (options.body or ""))
  return connection
end

--- Returns `{status, headers, body}`, with the headers' names in lower case; nil if there was no answer.
function Nginx.finish(connection)
  local text, _, partial = connection:receive("*a")
  connection:close()
  local status, head, body = (text or partial):match("^HTTP/1.1 (%d+)(.-\r\n)\r\n(.*)$")
  local headers = {}
  for name, value in (head or ""):gmatch("\n([%w-]+): ([^\r]*)") do
    headers[name:lower()] = value
  end
  return status and { status = tonumber(status), headers = headers, body = body }
end

function Nginx.fetch(port, path, options)
  return assert(Nginx.finish(Nginx.begin(port, path, options)), "no answer")
end

--- What the source given to `nginx:handler` returned.
function Nginx.results(connection)
  local response = assert(Nginx.finish(connection), "no answer")
  assert(response.status == 200, "the handler failed")
  local results = core.unpack(response.body)
  return table.unpack(results, 1, results.n)
end

--- Options: `client` (for jobq.new, over the lab's server), `workers`, as Lua source `init`, and as configuration
--- `http` and `server`. `environment` has variables for nginx, as a shell sets them.
function Nginx.start(lab, options)
  options = options or {}
  local self = setmetatable({ dir = lab:path(), handlers = 0, environment = options.environment or "" }, Nginx)
  local uid = lab:shell("mkdir " .. self.dir .. " && id -u")
  local client = { url = lab.server and lab.server.url, timeout = 20 }
  for name, value in pairs(options.client or {}) do
    client[name] = value
  end
  Lab.write(self.dir .. "/init.lua", INIT:format(core.pack(client, "options")) .. (options.init or ""))
  lab:defer(function()
    self:stop("TERM")
  end)
  self.workers = options.workers or 1
  repeat -- another process can take the port first
    self.port = assert(process.free_port())
    local values = {
      user = uid == "0\n" and "user root;" or "",
      listen = self.workers > 1 and "reuseport" or "",
      workers = self.workers,
      dir = self.dir,
      port = self.port,
    }
    local config = CONFIG:gsub("%${(%w+)}", function(name)
      return values[name] or options[name] or ""
    end)
    Lab.write(self.dir .. "/nginx.conf", config)
  until self:launch()
  return self
end

function Nginx:launch()
  local log = Lab.write(self.dir .. "/error.log", "")
  local command = self.environment .. ' PATH=$PATH:/usr/sbin exec nginx -p "$0/" -c nginx.conf -e error.log'
  self.pid = assert(process.spawn({ "/bin/sh", "-c", command, self.dir }, log, "TERM"))
  Lab.eventually(function()
    self.pid = not process.reap(self.pid) and self.pid or nil
    return not self.pid or #self:worker_pids() == self.workers
  end)
  assert(self.pid or self:log():find("already in use"), self:log())
  return self.pid
end

function Nginx:stop(signal)
  if self.pid then
    process.kill(self.pid, signal)
    Lab.eventually(function()
      return process.reap(self.pid), "nginx is still running"
    end)
    self.pid = nil
  end
end

function Nginx:log()
  return Lab.read(self.dir .. "/error.log")
end

function Nginx:await_log(text)
  Lab.eventually(function()
    return self:log():find(text, 1, true), self:log()
  end)
end

--- The log's lines of level warn and worse.
function Nginx:complaints()
  local lines = {}
  for line, level in self:log():gmatch("(%d+/%d+/%d+ [%d:]+ %[(%a+)%][^\n]*)") do
    lines[#lines + 1] = level ~= "notice" and line or nil
  end
  return table.concat(lines, "\n")
end

--- The workers that have started and not exited.
function Nginx:worker_pids()
  local log, pids = self:log(), {}
  for pid in log:gmatch("start worker process (%d+)") do
    pids[#pids + 1] = not log:find("worker process " .. pid .. " exited") and pid or nil
  end
  return pids
end

--- Starts a reload. Returns a function that tells whether all the old workers have exited.
function Nginx:reload()
  local old = self:worker_pids()
  assert(process.kill(self.pid, "HUP"))
  return function()
    local log = self:log()
    for _, pid in ipairs(old) do
      if not log:find("worker process " .. pid .. " exited with code 0") then
        return false, log
      end
    end
    return true
  end
end

function Nginx:request(path, options)
  return Nginx.fetch(self.port, path, options)
end

--- Makes Lua source a request handler, which sees `app`, `jobq`, `core`, `client`, `q` and `input`.
--- Returns a function that begins a request with that input, for Nginx.results.
function Nginx:handler(source)
  self.handlers = self.handlers + 1
  local path = "/run/" .. self.handlers
  Lab.write(("%s/%d.lua"):format(self.dir, self.handlers), "local app, jobq, core, client, q, input = ... " .. source)
  return function(input)
    return Nginx.begin(self.port, path .. "?" .. (input or ""))
  end
end

--- Runs Lua source in one request, and returns what it returns.
function Nginx:run(source)
  local results = table.pack(pcall(Nginx.results, self:handler(source)()))
  assert(results[1], self:complaints())
  return table.unpack(results, 2, results.n)
end

--- Begins requests with the inputs 1 to `count`, and waits until the one nginx worker has started on them all.
function Nginx:begin_many(handler, count)
  local begun, connections = self:handler("return app.begun"), {}
  local before = Nginx.results(begun())
  for i = 1, count do
    connections[i] = handler(i)
  end
  Lab.eventually(function()
    return Nginx.results(begun()) == before + count
  end)
  return connections
end

--- Closes connections, and lets nginx notice and collect what their requests left.
function Nginx:hang_up(connections)
  for _, connection in ipairs(connections) do
    connection:close()
  end
  self:run("ngx.sleep(0.001) collectgarbage()")
end

--- How often each first result came.
function Nginx.tally(connections)
  local counts = {}
  for _, connection in ipairs(connections) do
    local key = tostring((Nginx.results(connection)))
    counts[key] = (counts[key] or 0) + 1
  end
  return counts
end

--- A number from the INFO of the lab's Redis.
function Nginx.info(lab, field)
  return tonumber(lab:redis("INFO", "everything"):match("\n" .. field .. "[:=](%d+)"))
end

return Nginx
