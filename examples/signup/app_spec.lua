-- The app's spec: tools/run lua5.4 /usr/bin/busted examples/signup/app_spec.lua
-- luacheck: std +busted
local jobq = require("jobq")
local new_app = require("examples.signup.app")
local testing = require("jobq.testing")

describe("without Redis", function()
  it("signing up enqueues a welcome and a later question", function()
    local client = testing.client()
    assert(new_app(client, error).sign_up("ann@example.com"))
    local jobs = client:enqueued("mail")
    assert.same({ to = "ann@example.com", subject = "Welcome" }, jobs[1].args)
    assert.equal(3 * 86400, jobs[2].opts.delay)
  end)

  it("the handler refuses a bad address, and reports its progress", function()
    local worker = new_app(testing.client(), function() end).worker
    assert.equal("fatal", select(3, testing.call(worker, "send", { to = "ann" })))
    assert.same({ "sending" }, testing.call(worker, "send", { to = "a@b" }, { report = true }).progress)
  end)
end)

describe("with Redis", function()
  local server, client

  setup(function()
    server = testing.server()
    client = jobq.new({ url = server.url, timeout = 20, log = function() end })
  end)

  teardown(function()
    server:stop()
  end)

  before_each(function()
    assert(testing.reset(client)) -- Otherwise the second sign-up would be a duplicate of the first.
  end)

  it("both mails are sent, without a wait of three days", function()
    local sent = {}
    local app = new_app(client, function(_, subject)
      sent[#sent + 1] = subject
    end)
    assert(app.sign_up("ann@example.com"))
    assert.equal(2, testing.drain(app.worker))
    assert.same({ "Welcome", "How is it going?" }, sent)
  end)

  it("a mail is tried four times while the server is down", function()
    local app = new_app(client, function()
      return nil, "connection refused"
    end)
    assert(app.sign_up("ann@example.com"))
    assert.equal(8, testing.drain(app.worker))
    assert.equal(2, client:queue("mail"):stats().dead)
  end)
end)
