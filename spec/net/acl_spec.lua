local Lab = require("spec.support.lab")
local core = require("jobq.core")
local grant = require("spec.support.grant")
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

  it("documents each command that a script names, and none that the code does not", function()
    local rules, commands = grant(lab.server) .. " ", {}
    for _, command in ipairs(lab:redis("COMMAND")) do
      commands[command[1]:upper()] = true
    end
    local scripts = lab:shell("cat src/scripts/*.lua src/scripts/*/*.lua")
    for word in scripts:gmatch('"(%u+)"') do
      assert.is_true(not commands[word] or rules:find("+" .. word:lower() .. " ", 1, true) ~= nil, word)
    end
    local code = scripts .. lab:shell("cat src/*/*.c $(find lua -name '*.lua')")
    for command in rules:gmatch("%+(%a+)") do
      assert.is_truthy(code:find('["\\n]' .. command:upper() .. '["\\]'), command)
    end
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
