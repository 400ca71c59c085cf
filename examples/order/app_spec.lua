-- The app's spec, which needs LuaSQL for SQLite: tools/run lua5.4 /usr/bin/busted examples/order/app_spec.lua
-- luacheck: std +busted
local jobq = require("jobq")
local new_app = require("examples.order.app")
local sqlite = require("luasql.sqlite3").sqlite3()
local testing = require("jobq.testing")

--- Services that note each call, and answer with their own name.
local function fake_services(calls)
  return setmetatable({}, {
    __index = function(_, name)
      return function()
        table.insert(calls, name)
        return name
      end
    end,
  })
end

describe("an order, without Redis,", function()
  local worker = new_app(testing.client(), nil, fake_services({})).worker

  it("ships once it is paid", function()
    assert.equal("ship", testing.call(worker, "order", { id = 1, amount = 5 }, { signals = { ["paid:1"] = true } }))
  end)

  it("is refunded if the payment never comes", function()
    local report = testing.call(worker, "order", { id = 1, amount = 5 }, { report = true })
    assert.same({ "fatal", "refund", 1 }, { report.code, report.undos[2].name, report.undos[2].args.order })
  end)
end)

describe("an order", function()
  local server, client, db, app, calls

  setup(function()
    server = testing.server()
    client = jobq.new({ url = server.url, timeout = 20, log = function() end })
  end)

  teardown(function()
    server:stop()
  end)

  before_each(function()
    db, calls = assert(sqlite:connect(":memory:")), {}
    for line in io.lines("examples/order/schema.sql") do
      assert(line:find("^%-%-") or db:execute(line))
    end
    assert(testing.reset(client))
    app = new_app(client, db, fake_services(calls))
  end)

  local function finish()
    assert(testing.drain(app.worker))
    return table.concat(calls, " ")
  end

  it("has a job only if its transaction commits", function()
    assert(app.place(1, 5))
    assert.is_nil((app.place(2, -5)))
    assert.equal(1, app.relay())
  end)

  it("ships once, although the webhook comes early and twice", function()
    assert(app.place(1, 5000) and app.on_webhook({ order = 1 }) and app.on_webhook({ order = 1 }) and app.relay())
    assert(app.worker:run({ burst = true }))
    assert(app.decide(1, true))
    assert.equal("reserve charge invoice label ship", finish())
  end)

  it("is undone, the last step first, if nobody approves it", function()
    assert(app.place(1, 5000) and app.relay() and app.on_webhook({ order = 1 }))
    assert.equal("reserve charge refund release", finish())
  end)

  it("is undone if it is cancelled", function()
    assert(app.place(1, 5) and app.relay() and app.worker:run({ burst = true }) and app.cancel(1))
    assert.equal("reserve charge refund release", finish())
  end)
end)
