-- An HTTP client that yields under cqueues, on Lua 5.4 and LuaJIT. Debian: lua-cqueues lua-socket lua-luaossl.
-- LuaSocket writes and parses the messages, and a cqueues socket carries them. Its `http.request` cannot serve for
-- this, because LuaJIT cannot yield through it.
local errno = require("cqueues.errno")
local http = require("socket.http")
local ltn12 = require("ltn12")
local parse_url = require("socket.url").parse
local socket = require("cqueues.socket")

local PORTS = { http = 80, https = 443 }

local tls_context

--- Returns a TLS session that accepts only a certificate for this host from one of the system's authorities.
local function new_tls(host)
  if not tls_context then
    local contexts = require("openssl.ssl.context")
    tls_context = contexts.new("TLS", false)
    tls_context:setVerify(contexts.VERIFY_PEER)
    tls_context:getStore():addDefaults()
  end
  local tls, expected = require("openssl.ssl").new(tls_context), require("openssl.x509.verify_param").new()
  if host:find("^[%d.]+$") or host:find(":") then
    expected:setIP(host)
  else
    expected:setHost(host)
    tls:setHostName(host)
  end
  tls:setParam(expected)
  return tls
end

-- The calls that LuaSocket makes on a connection.
local Connection = {}
Connection.__index = Connection

function Connection.settimeout()
  return true -- The job's timeout covers the whole request.
end

function Connection:connect(host, port)
  self.socket = socket.connect({ host = host, port = port, sendname = false })
  self.socket:setmode("b", "bn")
  self.socket:setmaxline(65536)
  self.socket:onerror(function(_, _, code)
    return errno.strerror(code)
  end)
  local ok, problem = self.socket:connect()
  if ok and self.is_secure then
    return self.socket:starttls(new_tls(host))
  end
  return ok, problem
end

function Connection:send(bytes)
  return self.socket:write(bytes)
end

function Connection:receive(size, prefix)
  local is_line = type(size) ~= "number"
  local bytes, problem = self.socket:read(is_line and "*l" or size)
  if not bytes or not is_line and #bytes < size then
    return nil, problem or "closed", bytes
  end
  return (prefix or "") .. (is_line and bytes:gsub("\r$", "") or bytes)
end

function Connection:close()
  if self.socket then
    self.socket:close()
  end
end

local function exchange(connection, method, url, body, given_headers)
  local headers = { host = url.authority, connection = "close", ["content-length"] = body and #body }
  for name, value in pairs(given_headers or {}) do
    assert(not (name .. value):find("[\r\n]"), "a header has a line break")
    headers[name:lower()] = value
  end
  local stream = http.open(url.host, tonumber(url.port) or PORTS[url.scheme], function()
    return connection
  end)
  stream:sendrequestline(method, (url.path or "/") .. (url.query and "?" .. url.query or ""))
  stream:sendheaders(headers)
  if body then
    stream:sendbody(headers, ltn12.source.string(body))
  end
  local response, parts = {}, {}
  repeat
    response.status = assert(tonumber((stream:receivestatusline())), "the answer is not HTTP")
    response.headers = stream:receiveheaders()
  until response.status >= 200
  if method ~= "HEAD" and response.status ~= 204 and response.status ~= 304 then
    stream:receivebody(response.headers, (ltn12.sink.table(parts)))
  end
  response.body = table.concat(parts)
  return response
end

--- Returns {status, headers, body}, or nil and a message. It follows no redirect, and keeps no connection.
return function(method, address, body, headers)
  local url = not address:find("[%s%c]") and parse_url(address, {})
  if not (url and url.host and PORTS[url.scheme]) or url.userinfo then
    return nil, "the URL must be http or https, with a host, and without a login or spaces"
  end
  url.path = url.params and (url.path or "/") .. ";" .. url.params or url.path
  local connection = setmetatable({ is_secure = url.scheme == "https" }, Connection)
  local ok, response = pcall(exchange, connection, method, url, body, headers)
  connection:close()
  if not ok then
    return nil, type(response) == "table" and response[1] or response -- LuaSocket raises its messages in a table.
  end
  return response
end
