-- The connection flags, and the client and queues that they lead to.
local exit = require("jobq.cli.exit")
local jobq = require("jobq")
local output = require("jobq.cli.output")
local values = require("jobq.cli.values")

local connection = {}

--- argparse accepts a parser's options after its subcommands too.
---@param parser any
function connection.describe(parser)
  parser:group(
    "Connection options, before or after the command",
    parser:option("--url", "redis://, rediss:// or unix:// (default: $JOBQ_URL, $REDIS_URL, redis://127.0.0.1:6379)."),
    parser:option("--password-file", "Holds the password, and is read for each new connection."):argname("<file>"),
    parser:option("--prefix", "The prefix of jobq's keys (default: jobq)."),
    parser:option("--layout", "namespaced (the default) or plain."),
    parser
      :option("--redis-timeout", "The deadline of one call (default: 2s).")
      :argname("<time>")
      :convert(values.seconds),
    parser:option("--replicas", "Replicas that an enqueue waits for."):argname("<n>"):convert(values.whole(0)),
    parser:option("--cluster", "Nodes of a Redis Cluster."):argname("<host:port,...>"):count("*"),
    parser:option("--sentinel-nodes", "Sentinels to ask for the primary."):argname("<host:port,...>"):count("*"),
    parser:option("--sentinel-name", "The primary's name."):argname("<name>"),
    parser:option("--sentinel-username", "The sentinels' user."):argname("<user>"),
    parser:option("--sentinel-password", "Its password (default: $JOBQ_SENTINEL_PASSWORD)."):argname("<password>"),
    parser:option("--sentinel-password-file", "Holds that password."):argname("<file>"),
    parser:flag("--tls", "Use TLS, as rediss:// and each --tls-* option do."),
    parser:option("--tls-ca-file", "The certificates to trust."):argname("<file>"),
    parser:option("--tls-cert-file", "The client's certificate."):argname("<file>"),
    parser:option("--tls-key-file", "The client's key."):argname("<file>"),
    parser:option("--tls-server-name", "The name to expect in the server's certificate."):argname("<name>"),
    parser:flag("--tls-no-verify", "Accept any server certificate.")
  )
end

---@param lists string[]
---@return string[]?
local function addresses(lists)
  local found = {}
  for address in table.concat(lists, ","):gmatch("[^,%s]+") do
    found[#found + 1] = address
  end
  return lists[1] and found
end

--- The checked options for jobq.new.
---@param args table
---@return table
function connection.options(args)
  local tls = {
    ca_file = args.tls_ca_file,
    cert_file = args.tls_cert_file,
    key_file = args.tls_key_file,
    server_name = args.tls_server_name,
  }
  if args.tls_no_verify then
    tls.verify = false
  end
  local sentinel = {
    nodes = addresses(args.sentinel_nodes),
    name = args.sentinel_name,
    username = args.sentinel_username,
    password = args.sentinel_password,
    password_file = args.sentinel_password_file,
  }
  if next(sentinel) and not (sentinel.nodes and sentinel.name) then
    exit.misuse("Sentinel needs both --sentinel-nodes and --sentinel-name")
  elseif args.redis_timeout and not (args.redis_timeout >= 0.001 and args.redis_timeout <= 86400) then
    exit.misuse("--redis-timeout must be from 1ms to 1d")
  elseif sentinel.name and not sentinel.password_file then
    sentinel.password = sentinel.password or (os.getenv("JOBQ_SENTINEL_PASSWORD") or ""):match(".+")
  end
  local options = {
    url = args.url,
    password_file = args.password_file,
    prefix = args.prefix,
    layout = args.layout,
    timeout = args.redis_timeout,
    replicas = args.replicas,
    cluster = addresses(args.cluster),
    sentinel = sentinel.name and sentinel,
    tls = (args.tls or next(tls)) and tls or nil,
  }
  jobq.new(options) -- only checks them: a client connects when it is first used
  return options
end

--- The named queues, or all. A name that Redis does not know may be a queue to come, but more often is a typo.
---@param options table
---@param names? string[]
---@return any[] queues
---@return any client
---@return table<string, boolean> known the names that Redis has
function connection.queues(options, names)
  local client = jobq.new(options) --[[@as any]]
  local queues, known = {}, {}
  for i, name in ipairs(names or {}) do
    queues[i] = client:queue(name)
  end
  for i, name in ipairs(exit.unless(client:queues())) do
    known[name] = true
    if not (names and names[1]) then
      queues[i] = client:queue(name)
    end
  end
  for _, name in ipairs(names or {}) do
    if not known[name] then
      output.note("no queue '%s' has been used under the prefix '%s'", name, options.prefix or "jobq")
    end
  end
  return queues, client, known
end

--- What a command that changes a queue adds to its result, if that queue was new.
connection.NO_SUCH_QUEUE = " (no such queue existed)"

---@param options table
---@param name string
---@return any queue
---@return true? is_new
function connection.queue(options, name)
  local queues, _, known = connection.queues(options, { name })
  return queues[1], not known[name] or nil
end

--- Finds the one queue that has a job.
---@param options table
---@param name? string of the only queue to look in
---@param id string
---@return any queue
---@return table job
function connection.find_job(options, name, id)
  local queue, found, places = nil, {}, {}
  for _, each in ipairs((connection.queues(options, { name }))) do
    local job, message, code = each:get(id)
    if code == "redis" and not name then
      output.note("queue '%s': %s", each.name, message)
    elseif code ~= "not_found" then
      queue = each
      found = exit.unless(job, message, code)
      places[#places + 1] = each.name
    end
  end
  if not queue then
    local where = name and ("queue '%s' has no"):format(name) or "no queue has a"
    exit.fail("%s job '%s'; a finished job leaves a record only if it has 'keep'", where, id)
  elseif places[2] then
    exit.misuse("several queues have the job '%s', so name one: %s", id, table.concat(places, ", "))
  end
  return queue, found
end

--- Calls `read` for each queue. One that is damaged is reported, and does not hide the others.
---@param queues any[]
---@param read fun(queue: any): any, string?, string?
---@return table<string, any> results by name
---@return integer status
function connection.each(queues, read)
  local results, status = {}, exit.OK
  for _, queue in ipairs(queues) do
    local result, message, code = read(queue)
    if code == "redis" then
      output.note("queue '%s': %s", queue.name, message)
      status = exit.FAILURE
    else
      results[queue.name] = exit.unless(result, message, code)
    end
  end
  return results, status
end

return connection
