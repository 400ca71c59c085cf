-- The private nginx of `jobq web`: what it needs from this machine, and its configuration.
local host = {}

local INSTALL_NGINX = "sudo apt install nginx libnginx-mod-http-lua lua-resty-core (or install OpenResty)"
local INSTALL_CORE = "sudo apt install luajit2 libluajit2-5.1-dev, then in jobq's source: "
  .. "sudo luarocks --lua-version=5.1 make"
local PROGRAMS = "/usr/sbin:/usr/local/sbin:/usr/local/openresty/bin"

-- One process: it keeps the user's identity, and leaves no worker behind.
local CONFIG = [[
${modules}
daemon off;
master_process off;
pid nginx.pid;
error_log stderr error;
events {}
http {
  access_log off;
  server_tokens off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  init_by_lua_block {
    dofile(ngx.config.prefix() .. "paths.lua")
    require("jobq.web.private").init()
  }
  server {
    listen 127.0.0.1:${port};
    client_max_body_size 4k;
    location / { content_by_lua_block { require("jobq.web.private").serve() } }
  }
}
]]

---@param path string
---@return boolean
local function exists(path)
  local file = io.open(path, "rb")
  return file ~= nil and file:close() == true
end

---@return string?
local function find_program()
  for folder in ((os.getenv("PATH") or "") .. ":" .. PROGRAMS):gmatch("[^:]+") do
    for _, name in ipairs({ "/openresty", "/nginx" }) do
      if exists(folder .. name) then
        return folder .. name
      end
    end
  end
end

---@alias jobq.Nginx {program: string, modules: string}

--- An nginx with Lua, and the directives that load that.
---@param given? string
---@return jobq.Nginx?
---@return string? problem
function host.find_nginx(given)
  local program = given or find_program()
  if not program then
    return nil, "nginx is not installed. Run: " .. INSTALL_NGINX
  end
  local pipe = assert(io.popen(("'%s' -V 2>&1"):format((program:gsub("'", "'\\''")))))
  local built = pipe:read("*a")
  pipe:close()
  local folder = built:match("%-%-modules%-path=(%S+)") or (built:match("%-%-prefix=(%S+)") or "") .. "/modules"
  local modules = {}
  for _, name in ipairs({ "ndk_http_module", "ngx_http_lua_module" }) do
    local path = ("%s/%s.so"):format(folder, name)
    if exists(path) then
      modules[#modules + 1] = ('load_module "%s";'):format(path)
    end
  end
  local directives = table.concat(modules, "\n")
  if not built:find("nginx version") then
    return nil, ("cannot run %s as nginx. Run: %s"):format(program, INSTALL_NGINX)
  elseif not (directives:find("lua_module") or built:find("%-%-add%-module=%S*lua")) then
    return nil, ("%s has no Lua module. Run: %s"):format(program, INSTALL_NGINX)
  end
  return { program = program, modules = directives }
end

--- The LuaJIT build of the core, as a template for package.cpath. On another Lua, that is beside a place where this
--- runtime looks for its own, in a LuaRocks tree or in a checkout's build folder.
---@return string? template
---@return string? problem
function host.find_core()
  local home = (os.getenv("HOME") or "") .. "/.luarocks/lib/lua/5.4/?.so"
  for template in (package.cpath .. ";" .. home):gmatch("[^;]+") do
    local before, after = template:match("^(.*/)5%.[45](/.*)$")
    local siblings = before and { before .. "5.1" .. after, before .. "jit" .. after } or { jit and template }
    for _, sibling in ipairs(siblings) do
      if exists((sibling:gsub("%?", "jobq/core"))) then
        return sibling
      end
    end
  end
  return nil, "nginx runs LuaJIT, and jobq is installed only for " .. _VERSION .. ". Run: " .. INSTALL_CORE
end

--- The files of nginx's prefix, by name.
---@param nginx jobq.Nginx
---@param core string from host.find_core
---@param port integer
---@return table<string, string>
function host.files(nginx, core, port)
  local sources = debug.getinfo(1, "S").source:match("^@(.*)jobq/web/host%.lua$") .. "?.lua"
  local paths = "package.path = %q .. package.path\npackage.cpath = %q\n"
  return {
    ["nginx.conf"] = CONFIG:gsub("%${(%w+)}", { modules = nginx.modules, port = ("%d"):format(port) }),
    ["paths.lua"] = paths:format(sources .. ";", core),
  }
end

return host
