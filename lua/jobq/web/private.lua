-- What runs inside the nginx of `jobq web`: the dashboard for one person, who holds a token.
local Client = require("jobq.client")
local core = require("jobq.core")
local http = require("jobq.web.http")
local jobq = require("jobq")
local read_file = require("jobq.util.read_file")
local web = require("jobq.web")

local private = {}

-- Any port, for an SSH tunnel. Another name would be that of a site that has pointed its DNS here.
local HOSTS = { ["127.0.0.1"] = true, localhost = true, ["[::1]"] = true }

local settings, client

function private.init()
  local path = ngx.config.prefix() .. "settings"
  settings = core.unpack((assert(read_file(path))))
  os.remove(path) -- it holds the passwords
  client = jobq.new(settings.client)
  -- This nginx has nobody else to keep waiting, and its own sockets would ignore /etc/hosts and tls.ca_file.
  Client.use_blocking_sockets()
end

function private.serve()
  local cookie = "jobq_token_" .. ngx.var.server_port
  local query = http.query()
  local bearer = (ngx.var.http_authorization or ""):lower():match("^bearer +(.+)$") -- the token has no capitals
  if not HOSTS[(ngx.var.http_host or ""):lower():gsub(":%d+$", "")] then
    return http.send(403, "text/plain", "jobq web answers only to 127.0.0.1 and localhost.\n")
  elseif http.is_secret(query.token, settings.token) then
    -- A browser sends a cookie to every port of a host, so this one is for a path that no other server can guess.
    local path = "/" .. core.sha1("path " .. settings.token):sub(1, 24) .. "/"
    http.set_cookie(cookie, settings.token, path)
    query.token = nil
    return http.redirect(path .. http.link(query))
  elseif not http.is_secret(bearer or ngx.var["cookie_" .. cookie], settings.token) then
    return http.send(403, "text/plain", "jobq web has a new token at each start. Open the address that it printed.\n")
  end
  return web.serve({
    client = client,
    writable = settings.writable,
    authorize = function()
      return true
    end,
  })
end

return private
