-- The options of jobq.new, checked and with their defaults. The result is only data, so a thread can get a copy.
local check = require("jobq.util.check")
local url = require("jobq.util.url")

local config = {}

---@class jobq.Config
---@field node jobq.Node
---@field username? string
---@field password? string
---@field password_file? string
---@field db integer
---@field timeout number
---@field prefix string
---@field layout "namespaced"|"plain"
---@field replicas integer
---@field tls? {ca_file?: string, cert_file?: string, key_file?: string, server_name?: string, verify: boolean}
---@field sentinel? {name: string, nodes: jobq.Node[], username?: string, password?: string, password_file?: string}
---@field cluster? jobq.Node[]

local ADDRESSES = check.list_of(check.matching("%S", '"host:port"'))
local PATH = check.matching("^[^%z]+$", "the path of a file")
local OPTIONS = {
  url = check.string,
  password_file = PATH,
  timeout = check.seconds(0.001, 86400),
  prefix = check.name,
  layout = check.one_of("namespaced", "plain"),
  log = check.callback,
  tls = check.table,
  sentinel = check.table,
  cluster = ADDRESSES,
  replicas = check.whole(0),
}
local TLS = {
  ca_file = check.string,
  cert_file = check.string,
  key_file = check.string,
  server_name = check.string,
  verify = check.boolean,
}
local SENTINEL =
  { name = check.string, nodes = ADDRESSES, username = check.string, password = check.string, password_file = PATH }

---@param addresses string[]
---@param default_port integer
---@param option string
---@return jobq.Node[]
local function nodes(addresses, default_port, option)
  local list = {}
  for i, address in ipairs(addresses) do
    local node, problem = url.address(address, default_port)
    list[i] = node or check.misuse("entry %d of option '%s' must be \"host:port\": %s", i, option, problem)
  end
  return list
end

--- A slip must not send jobs to another Redis, so what may be one is refused.
---@param given table the options
---@return jobq.Url
local function locate(given)
  local text, source = given.url, "option 'url'"
  local is_login_only = (given.cluster or given.sentinel) ~= nil
  for _, variable in ipairs({ "JOBQ_URL", "REDIS_URL" }) do
    if not text then
      text, source = os.getenv(variable), "$" .. variable
    end
  end
  if text and not text:find("%S") then
    check.misuse("%s is empty: give it a URL, or leave it out altogether", source)
  elseif not (text or is_login_only) and ngx and ngx.get_phase() ~= "init" then
    check.misuse("option 'url' is missing, and nginx hides $JOBQ_URL from its workers unless it has 'env JOBQ_URL;'")
  end
  local context = { has_password = given.password_file ~= nil, is_login_only = is_login_only }
  local location, problem = url.parse(text or "redis://127.0.0.1:6379", context)
  if not location then
    check.misuse("%s is not a Redis URL: %s", source, problem)
  end
  return location --[[@as jobq.Url]]
end

---@param c jobq.Config
local function check_together(c)
  if c.cluster and c.sentinel then
    check.misuse("options 'cluster' and 'sentinel' exclude each other")
  elseif c.cluster and c.layout == "plain" then
    check.misuse("option 'cluster' cannot be used with option 'layout' = \"plain\"")
  elseif c.cluster and c.db ~= 0 then
    check.misuse("option 'cluster' needs database 0 in option 'url'")
  elseif c.password and c.password_file then
    check.misuse("option 'password_file' cannot be used with a password in the URL")
  elseif c.sentinel and c.sentinel.password and c.sentinel.password_file then
    check.misuse("options 'sentinel.password' and 'sentinel.password_file' exclude each other")
  elseif c.tls and c.tls.key_file and not c.tls.cert_file then
    check.misuse("option 'tls.key_file' needs option 'tls.cert_file'")
  end
end

---@param options any
---@return jobq.Config
function config.new(options)
  local is_url = type(options) == "string"
  if is_url then
    check.misuse("the options must be a table, as in jobq.new { url = ... }")
  end
  local given = check.options(options, OPTIONS)
  local location = locate(given)
  local c = {
    node = location.node,
    username = location.username,
    password = location.password,
    password_file = given.password_file,
    db = location.db,
    timeout = given.timeout or 2,
    prefix = given.prefix or "jobq",
    layout = given.layout or "namespaced",
    replicas = math.floor(given.replicas or 0),
    cluster = given.cluster and nodes(given.cluster, 6379, "cluster"),
  }
  if given.tls or location.tls then
    c.tls = check.options(given.tls, TLS, "tls.")
    c.tls.verify = c.tls.verify ~= false
  end
  if given.sentinel then
    local sentinel = check.options(given.sentinel, SENTINEL, "sentinel.")
    check.value(sentinel.name, check.string, "option 'sentinel.name'")
    sentinel.nodes = nodes(check.value(sentinel.nodes, ADDRESSES, "option 'sentinel.nodes'"), 26379, "sentinel.nodes")
    c.sentinel = sentinel
  end
  check_together(c)
  return c
end

return config
