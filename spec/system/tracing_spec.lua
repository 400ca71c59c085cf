-- The tracer of examples/tracing.lua in nginx. spec/examples runs the example itself, under cqueues.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

local EXPORTS = [[
client:use(inject)
app.in_span, app.extract, app.spans = in_span, extract, spans
]]

local WORKER = [[
init_worker_by_lua_block {
  local app = require("app")
  local worker, begun = app.client:worker({ queues = { "q" }, concurrency = 10 }), 0
  worker:use(app.extract)
  worker:handle("parent", function(_, job)
    begun = begun + 1
    while begun < 5 do ngx.sleep(0.01) end
    return job:await("child", { { "child" } })[1]
  end)
  worker:handle("child", function(_, job) return job.meta.traceparent end)
  assert(worker:start())
}
]]

describe("the example's tracer in nginx", function()
  local lab = Lab.each(before_each, after_each)

  local function start()
    local tracer = assert(Lab.read("examples/tracing.lua"):match("^(.-)\n%-%- The app%."))
    return Nginx.start(lab, { init = tracer .. EXPORTS, http = WORKER })
  end

  it("keeps the traces of concurrent requests and jobs apart, down to their children", function()
    local handler = start():handler([[
      return app.in_span("request", "00-" .. input:rep(32) .. "-b7ad6b7169203331-00", function()
        ngx.sleep(0.05)
        return q:wait(q:enqueue("parent", { n = input }, { keep = 60 }), 20).result
      end)]])
    local requests = {}
    for n = 1, 5 do
      requests[n] = handler(n)
    end
    for n, request in ipairs(requests) do
      assert.matches("^00%-" .. tostring(n):rep(32) .. "%-" .. ("%x"):rep(16) .. "%-00$", (Nginx.results(request)))
    end
  end)

  it("starts a new trace for a header that is malformed or all zeros", function()
    local handler = start():handler([[
      app.in_span("request", input, function() end)
      return app.spans[#app.spans].trace, app.spans[#app.spans].parent]])
    for _, header in ipairs({ "junk", "00-" .. ("0"):rep(32) .. "-b7ad6b7169203331-01" }) do
      local trace, parent = Nginx.results(handler(header))
      assert.same({ 32, true }, { #trace, trace:find("[^0]") ~= nil })
      assert.is_nil(parent)
    end
  end)
end)
