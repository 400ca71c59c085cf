-- Redis URLs and "host:port" addresses. No message quotes any part of one that could be a password.
local url = {}

local SCHEMES =
  { redis = "tcp", valkey = "tcp", rediss = "tls", valkeys = "tls", unix = "unix", ["redis+unix"] = "unix" }
local PARAMETERS = { db = "db", password = "password", username = "username", user = "username" }

---@class jobq.Node
---@field name string
---@field host string or a socket's path
---@field port? integer

---@param host string
---@param port? integer
---@return jobq.Node
function url.node(host, port)
  local shown = port and host:find(":") and "[" .. host .. "]" or host
  return { host = host, port = port, name = port and shown .. ":" .. port or shown }
end

---@param text string "host", "host:port" or "[IPv6]:port"
---@param default_port integer
---@return jobq.Node?
---@return string? problem
function url.address(text, default_port)
  text = text:match("^%s*(.-)%s*$")
  local host, rest = text:match("^%[([%w:.%%]+)%](.*)$")
  if not host then
    host, rest = text:match("^([%w._-]*)(.*)$")
  end
  local digits = rest:match("^:(%d+)$")
  local port = rest == "" and default_port or digits and #digits <= 5 and tonumber(digits)
  if rest:find("^:.*:") then
    return nil, "an IPv6 address needs brackets, as in [::1]:6379, and a password needs an @ after it"
  elseif rest ~= "" and rest:sub(1, 1) ~= ":" then
    return nil, "the host has a character that no host name has"
  elseif host == "" then
    return nil, "it has no host; is a variable in it empty?"
  elseif rest == ":" then
    return nil, "it has a colon and no port; is a variable in it empty?"
  elseif not port or port < 1 or port > 65535 then
    return nil, "the port must be a number from 1 to 65535"
  end
  return url.node(host, math.floor(port))
end

---@param text string
---@return string?
local function decode(text)
  local decoded = text:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end)
  return decoded ~= "" and decoded or nil
end

---@class jobq.Url
---@field node jobq.Node
---@field tls boolean
---@field username? string
---@field password? string
---@field db integer

--- Credentials end at the last @, so that a password may hold any character unescaped.
---@param rest string
---@param unix boolean
---@return string credentials
---@return string location
local function split_credentials(rest, unix)
  local before_query = rest:match("^([^?]*)%?%a+=")
  if unix and rest:sub(1, 1) == "/" or before_query and not before_query:find("@") and rest:find("[?&]password=") then
    return "", rest
  end
  local credentials, location = rest:match(unix and "^(.*)@(/.*)$" or "^(.*)@(.*)$")
  return credentials or "", location or rest
end

---@param text string
---@param context? {has_password?: boolean, is_login_only?: boolean} with a password from elsewhere, a lone word before
--- the @ is the user's name. A URL that gives only the login needs no host.
---@return jobq.Url?
---@return string? problem
function url.parse(text, context)
  local has_password = context and context.has_password
  local scheme, rest = text:gsub("^\239\187\191", ""):match("^%s*([%a+]+):(/.-)%s*$")
  local kind = scheme and SCHEMES[scheme:lower()]
  if not kind or kind ~= "unix" and rest:sub(1, 2) ~= "//" then
    return nil, "it must start with redis://, rediss:// or unix://"
  end
  local credentials, location = split_credentials(rest:gsub("^//", "", 1), kind == "unix")
  local username, password = credentials:match("^([^:]*):(.*)$")
  local parts = { username = decode(username or ""), password = decode(password or "") }
  local lone = not username and decode(credentials) or nil

  local path, query = location:match("^([^?]*)%??(.*)$")
  for parameter in query:gmatch("[^&]+") do
    local name, value = parameter:match("^(%a+)=(.*)$")
    if not PARAMETERS[name] then
      return nil, "after the ? it can have only db, username and password"
    end
    parts[PARAMETERS[name]] = decode(value)
  end

  local node, problem
  if kind == "unix" then
    node, problem = path:find("^/.") and url.node(decode(path) or path), "the socket's path must be absolute"
  else
    local address, db = path:match("^([^/]*)/*(.-)/*$")
    parts.db = db ~= "" and db or parts.db
    node, problem = url.address(address == "" and context and context.is_login_only and "localhost" or address, 6379)
  end
  if not node then
    return nil, problem
  elseif parts.db and not (parts.db:find("^%d+$") and #parts.db <= 9) then
    return nil, "the database must be a number"
  end
  return {
    node = node,
    tls = kind == "tls",
    username = parts.username or (parts.password or has_password) and lone or nil,
    password = parts.password or not has_password and lone or nil,
    db = tonumber(parts.db) or 0,
  }
end

return url
