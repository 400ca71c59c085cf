-- A W3C traceparent that goes from a request through a job, its retry and its children. It needs cqueues.
local jobq = require("jobq")

-- The tracer. A span is {trace, id, flags, parent, name}.
local by_coroutine = setmetatable({}, { __mode = "k" })
local spans = {} -- A real tracer sends these to its collector.

--- Returns a table that belongs to the running request or job alone. A global would mix up concurrent handlers.
local function context()
  if ngx then
    return ngx.ctx
  end
  local key = coroutine.running() or "main"
  by_coroutine[key] = by_coroutine[key] or {}
  return by_coroutine[key]
end

--- Forked processes repeat each other's math.random, so ids come from the system.
local function random_hex(bytes)
  local source = assert(io.open("/dev/urandom", "rb"))
  source:setvbuf("no")
  local random = source:read(bytes)
  source:close()
  return ("%02x"):rep(bytes):format(random:byte(1, bytes))
end

local TRACEPARENT = "^00%-(" .. ("[0-9a-f]"):rep(32) .. ")%-(" .. ("[0-9a-f]"):rep(16) .. ")%-([0-9a-f][0-9a-f])$"

--- Calls a function in a new span. A missing or malformed traceparent starts a new trace.
local function in_span(name, traceparent, body)
  local trace, parent, flags = tostring(traceparent):match(TRACEPARENT)
  if not trace or not trace:find("[^0]") or not parent:find("[^0]") then
    trace, parent, flags = random_hex(16), nil, "01"
  end
  local own = context()
  local outer = own.span
  own.span = { trace = trace, id = random_hex(8), flags = flags, parent = parent, name = name }
  table.insert(spans, own.span)
  local returned, first, second = pcall(body)
  own.span.outcome = jobq.outcome(returned, first, second)
  own.span = outer
  if not returned then
    error(first, 0) -- A workflow that waits raises too, and jobq has to see that.
  end
  return first, second
end

--- For client:use. It makes the current span the parent of each job that is enqueued.
local function inject(request)
  local span = context().span
  if span then
    request.opts.meta = request.opts.meta or {}
    request.opts.meta.traceparent = ("00-%s-%s-%s"):format(span.trace, span.id, span.flags)
  end
end

--- For worker:use. It gives each run of a job a span.
local function extract(job, run)
  return in_span(job.name, job.meta and job.meta.traceparent, run)
end

-- The app.
local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
client:use(inject)
local reports = client:queue("reports")

local worker = client:worker({ queues = { "reports" }, concurrency = 10 })
worker:use(extract)
local has_failed, begun, finished = {}, 0, 0
worker:handle("report", function(args, job)
  if not has_failed[job.id] then
    has_failed[job.id] = true
    return jobq.retry("the database is busy", 0.01)
  end
  begun = begun + 1
  repeat -- Both reports are running before either makes its children.
    jobq.sleep(0.01)
  until begun >= 2
  job:await("pages", { { "page", { user = args.user, n = 1 } }, { "page", { user = args.user, n = 2 } } })
end)
worker:handle("page", function() end)
worker:on("done", function(job)
  if job.name == "report" then
    finished = finished + 1
  end
  if finished == 2 then
    worker:stop()
  end
end)

-- Two requests come in, one with a traceparent header and one without.
local function serve(user, header)
  in_span("request", header, function()
    assert(reports:enqueue("report", { user = user }))
  end)
end
serve("ann", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
serve("bob", nil)
assert(worker:run())
server:stop()

--- Returns a span's name and outcome, followed by the spans under it in brackets.
local function tree(span)
  local children = {}
  for _, other in ipairs(spans) do
    if other.trace == span.trace and other.parent == span.id then
      table.insert(children, tree(other))
    end
  end
  local label = span.outcome == "done" and span.name or span.name .. " " .. span.outcome
  return children[1] and ("%s (%s)"):format(label, table.concat(children, ", ")) or label
end

print(spans[1].trace) --> 0af7651916cd43dd8448eb211c80319c
print("ann: " .. tree(spans[1])) --> ann: request (report failed, report suspended (page, page), report)
print("bob: " .. tree(spans[2])) --> bob: request (report failed, report suspended (page, page), report)
