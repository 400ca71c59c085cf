-- The HTTP side of a paid report service. nginx only checks and enqueues; worker.lua does the computing.
-- luacheck: globals ngx
local jobq = require("jobq")
local json = require("dkjson")

local MAX_LIMIT, MAX_WAIT, MAX_STREAM = 20000000, 30, 600

local PAGE = require("examples.openresty.page")

-- Made once, and shared by every request. Equal orders within an hour are one job, and one charge.
local client = jobq.new({ timeout = 1 })
local reports = client:queue("reports", { dedup = 3600, keep = 3600 })
local notices = client:queue("notices")

-- Each job carries the id of the request that made it, and worker.lua logs that.
client:use(function(request)
  request.opts.meta = { trace = ngx.ctx.trace }
end)

-- Keys are looked up by digest, so that the time a lookup takes tells nothing about them.
local customers = {}
for name, key in (os.getenv("API_KEYS") or ""):gmatch("([^=,]+)=([^,]+)") do
  customers[ngx.sha1_bin(key)] = name
end

local function respond(status, body)
  ngx.status = status
  ngx.header["Content-Type"] = "application/json"
  ngx.header["X-Request-Id"] = ngx.ctx.trace
  ngx.say(json.encode(body, { keyorder = { "id", "new", "state" } }))
end

--- The message names Redis's address, so it is for the log. Sending again is safe, even after the code "unknown".
local function unavailable(message)
  ngx.log(ngx.ERR, message)
  ngx.header["Retry-After"] = 5
  return respond(503, { error = "try again later" })
end

local function order(customer)
  ngx.req.read_body()
  local text = ngx.req.get_body_data() or ""
  local body, position = json.decode(text)
  local limit = type(body) == "table" and not text:find("%S", position) and body.limit
  if type(limit) ~= "number" or limit % 1 ~= 0 or limit < 2 or limit > MAX_LIMIT then
    return respond(400, { error = ('the body must be {"limit": N}, with a whole N from 2 to %d'):format(MAX_LIMIT) })
  end
  local id, status = reports:enqueue(
    "primes",
    { customer = customer, limit = limit },
    { tags = { "customer:" .. customer } }
  )
  if not id then
    return unavailable(status)
  elseif status == "queued" then -- background.lua sends it.
    notices:enqueue_later("notify", { report = id, port = tonumber(ngx.var.server_port) })
  end
  ngx.header["Location"] = "/reports/" .. id
  return respond(202, { id = id, new = status == "queued" })
end

local function show(customer, id)
  local wait = tonumber(ngx.var.arg_wait or 0)
  if not (wait and wait >= 0 and wait <= MAX_WAIT) then
    return respond(400, { error = ("wait must be from 0 to %d seconds"):format(MAX_WAIT) })
  end
  local job, message, code = reports:get(id)
  if job and job.args.customer == customer and job.state ~= "done" and wait > 0 then
    reports:wait(id, wait) -- however it ends, the job's record says so
    job, message, code = reports:get(id)
  end
  if not job and code ~= "not_found" then
    return unavailable(message)
  elseif not job or job.args.customer ~= customer then
    return respond(404, { error = "no such report" })
  end
  return respond(200, { id = id, state = job.state, progress = job.progress, result = job.result })
end

--- Server-sent events: one for the report as it is, and one for each change until it has ended.
local function stream(customer, id)
  local changes, message, code = reports:watch(id, MAX_STREAM)
  local job = changes and changes()
  if not job and code ~= "not_found" then
    return unavailable(message)
  elseif not (changes and job) or job.args.customer ~= customer then
    return respond(404, { error = "no such report" })
  end
  ngx.header["Content-Type"] = "text/event-stream"
  ngx.header["Cache-Control"] = "no-store"
  repeat
    ngx.print("data: ", json.encode({ state = job.state, progress = job.progress, result = job.result }), "\n\n")
    job = ngx.flush(true) and changes()
  until not job
end

return function()
  ngx.ctx.trace = ngx.var.request_id -- Read it once: nginx may make another at each read.
  local customer = customers[ngx.sha1_bin((ngx.var.http_authorization or ""):match("^Bearer (.+)$") or "")]
  local method, id, rest = ngx.req.get_method(), ngx.var.uri:match("^/reports/(" .. ("%x"):rep(32) .. ")(.*)$")
  if ngx.var.uri == "/" then
    ngx.header["Content-Type"] = "text/html; charset=utf-8"
    return ngx.print(PAGE)
  elseif not customer then
    ngx.header["WWW-Authenticate"] = "Bearer"
    return respond(401, { error = "send your API key as a bearer token" })
  elseif method == "POST" and ngx.var.uri == "/reports" then
    return order(customer)
  elseif method == "GET" and rest == "" then
    return show(customer, id)
  elseif method == "GET" and rest == "/events" then
    return stream(customer, id)
  end
  return respond(404, { error = "use POST /reports, GET /reports/ID or GET /reports/ID/events" })
end
