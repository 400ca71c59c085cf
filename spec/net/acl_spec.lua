local Lab = require("spec.support.lab")
local core = require("jobq.core")
local exercise = require("spec.support.exercise")
local grant = require("spec.support.grant")
local servers = require("spec.support.servers")
local tour = require("spec.support.tour")

describe("logging in", function()
  local lab = Lab.each(before_each, after_each)

  local function as(credentials, path)
    return (lab.server.url:gsub("//", "//" .. credentials .. "@")) .. (path or "")
  end

  local function refusal(address, args)
    local began = core.now()
    local code, message = Lab.code(lab:connect({ url = address, timeout = 60 }):queue("q"):enqueue("job", args))
    assert.is_true(core.now() - began < 20)
    assert.equal("auth", code, message)
    assert.is_nil(message:find("s3cret") or message:find("hunter2"))
    return message
  end

  it("runs the whole API under the documented ACL, on one partition and on several", function()
    grant(lab.server)
    local client = lab:connect({ url = as("jobq:s3cret") })
    tour(client, "one")
    assert(client:queue("several"):configure({ partitions = 3 }))
    tour(client, "several")
    assert.same({}, lab:redis("ACL", "LOG"))
  end)

  it("recovers a dead worker's job and runs a foreign one under it, in another database", function()
    grant(lab.server, "a database")
    local address = as("jobq:s3cret", "/2")
    local q = lab:connect({ url = address }):queue("q")
    assert(q:configure({ foreign = "bare" }))
    assert(q:enqueue("job", {}, { backoff = 0.01 }))
    local first = lab:worker([[note("start") await("never")]], { client = { url = address }, lease = 0.5 })
    lab:await_stat("running", 1, q)
    first:kill()
    lab:worker("", { client = { url = address }, lease = 0.5 })
    lab:await_stat("done", 1, q)
    assert(Lab.ask({ socket = lab.server.socket, login = { db = 2 } }, "RPUSH", "jobq:{q}:queue", "foreign"))
    lab:await_stat("done", 2, q)
    assert.same({}, lab:redis("ACL", "LOG"))
  end)

  it("has a documented ACL that allows every feature, and little that is not used", function()
    local rules = grant(lab.server)
    exercise(lab, as("jobq:s3cret"))
    assert.same({}, lab:redis("ACL", "LOG"))
    local run, unused = servers.commands_run(lab.server), {}
    for command in rules:gmatch("%+(%a+)") do
      unused[#unused + 1] = not run[command] and command or nil
    end
    -- A few are for rare states, and for the processes of an earlier release.
    assert.is_true(#unused <= 6, "never run: " .. table.concat(unused, " "))
  end)

  it("names a wrong password or user at once, and shows neither password", function()
    grant(lab.server)
    assert.matches("wrong user name or password", refusal(as("jobq:hunter2")))
    assert.matches("wrong user name or password", refusal(as("nobody:s3cret")))
    assert.matches("does not ask for this kind of password", refusal(as(":hunter2")))
  end)

  it("names a missing password at once, whatever the job's size", function()
    lab:redis("CONFIG", "SET", "requirepass", "s3cret")
    assert.matches("Authentication required", refusal(lab.server.url))
    assert.matches("Authentication required", refusal(lab.server.url, { big = ("x"):rep(4e6) }))
    assert(lab:connect({ url = as(":s3cret") }):queue("q"):enqueue("job"))
  end)

  it("gives `auth` for a command or key that the user lacks, inside a script too", function()
    assert(lab.q:enqueue("first"))
    for _, rule in ipairs({ "-evalsha", "-time", "resetkeys" }) do
      grant(lab.server)
      lab:redis("ACL", "SETUSER", "jobq", rule)
      refusal(as("jobq:s3cret"))
    end
    assert.equal(1, lab.q:stats().waiting)
  end)

  it("ends a worker's run if the login never worked, and not if it stops working", function()
    grant(lab.server)
    assert.equal("auth", (Lab.code(lab:connect({ url = as("jobq:hunter2") }):worker({ queues = { "q" } }):run())))
    local worker = lab:worker("", { client = { url = as("jobq:s3cret") } })
    lab:await_stat("workers", 1)
    lab:redis("ACL", "DELUSER", "jobq")
    Lab.eventually(function()
      return worker:output():find("refused the login")
    end)
    grant(lab.server)
    assert(lab.q:enqueue("job"))
    lab:await_stat("done", 1)
    assert.is_nil(worker:output():find("s3cret"))
  end)
end)
