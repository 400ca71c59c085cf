-- examples/openresty, started by its one command.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local json = require("dkjson")

describe("the report API", function()
  local lab = Lab.each(before_each, after_each, true)
  local port, process, trace -- the last is the id of the first request

  local function start(...)
    trace, port = nil, assert(require("jobq.process").free_port())
    local argv = { "env", "API_KEYS=one=key-1,two=key-2", ... }
    table.move({ "examples/openresty/run", tostring(port) }, 1, 2, #argv + 1, argv)
    process = lab:spawn(argv)
    lab:defer(function()
      if not process:ended() then
        process:signal("TERM")
        process:wait()
      end
    end)
    Lab.eventually(function()
      return process:output():find("The report API is on"), process:output()
    end, 120)
  end

  local function call(key, path, body)
    local response = Nginx.fetch(port, path, { body = body, headers = { Authorization = key and "Bearer " .. key } })
    trace = trace or response.headers["x-request-id"]
    return response.status, (json.decode(response.body))
  end

  it("takes an order once, gives the result only to its customer, and stops cleanly", function()
    start()
    local status, order = call("key-1", "/reports", '{"limit": 100000}')
    assert.same({ 202, true }, { status, order.new })
    assert.same({ 202, { id = order.id, new = false } }, { call("key-1", "/reports", '{ "limit": 1e5 }') })
    local done = { id = order.id, state = "done", result = { count = 9592, largest = 99991 } }
    assert.same({ 200, done }, { call("key-1", "/reports/" .. order.id .. "?wait=30") })
    assert.matches(("trace=%s job=%s attempt=1/3"):format(trace, order.id), process:output(), 1, true)
    Lab.eventually(function()
      return process:output():find("the customer was told: /notices/" .. order.id, 1, true), process:output()
    end)
    assert.equal(404, (call("key-2", "/reports/" .. order.id)))
    assert.equal(404, (call("key-1", "/reports/" .. ("0"):rep(32))))
    assert.equal(400, (call("key-1", "/reports/" .. order.id .. "?wait=nan")))
    assert.equal(401, (call(nil, "/reports", '{"limit": 10}')))
    assert.equal(401, (call("wrong", "/reports/" .. order.id)))
    local bad = { "", "{", "[]", "7", '{"limit": "9"}', '{"limit": 2.5}', '{"limit": 1e9}', '{"limit": 9} x' }
    for _, body in ipairs(bad) do
      assert.equal(400, (call("key-1", "/reports", body)), body)
    end
    process:signal("TERM")
    assert.same({ "exit", 0 }, { process:wait() })
    assert.not_matches("%[%a+%]", process:output())
    assert.is_nil(require("socket").connect("127.0.0.1", port))
  end)

  it("streams a report's progress as server-sent events, to its customer alone", function()
    start()
    local path = ("/reports/%s/events"):format(select(2, call("key-1", "/reports", '{"limit": 5000000}')).id)
    local response = Nginx.fetch(port, path, { headers = { Authorization = "Bearer key-1" } })
    local events = {}
    for data in response.body:gmatch("data: ([^\n]*)\n\n") do
      table.insert(events, (json.decode(data)))
    end
    assert.equal("text/event-stream", response.headers["content-type"])
    assert.same({ "done", 348513 }, { events[#events].state, events[#events].result.count })
    assert.is_true(events[#events - 1].progress > 0)
    assert.equal(404, (call("key-2", path)))
    assert.matches("<progress", Nginx.fetch(port, "/").body)
  end)

  it("answers 503 while Redis is full or unreachable", function()
    lab:use(lab:start_server())
    start("JOBQ_URL=" .. lab.server.url)
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    assert.equal(503, (call("key-1", "/reports", '{"limit": 10}')))
    assert.matches("OOM", process:output())
    lab:redis("CONFIG", "SET", "maxmemory", 0)
    local status, order = call("key-1", "/reports", '{"limit": 10}')
    assert.same({ 202, true }, { status, order.new })
    lab.server:kill()
    assert.same({ 503, { error = "try again later" } }, { call("key-1", "/reports", '{"limit": 11}') })
    assert.equal(503, (call("key-1", "/reports/" .. order.id)))
  end)
end)
