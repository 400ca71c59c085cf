-- Slips in a configuration or a handler that could send jobs or secrets to the wrong place.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local jobq = require("jobq")
local process = require("jobq.process")
local testing = require("jobq.testing")

describe("a slip", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  it("of no URL in an nginx worker is refused", function()
    local nginx = Nginx.start(lab, { environment = "JOBQ_URL=" .. lab.server.url })
    assert.matches("nginx hides $JOBQ_URL .* 'env JOBQ_URL;'", nginx:run("return select(2, pcall(jobq.new))"))
  end)

  it("is not a URL without a host, where that gives only the login", function()
    local config = jobq.new({ url = "redis://app:secret@", cluster = { "127.0.0.1:1" } })._router.config
    assert.same({ "app", "secret" }, { config.username, config.password })
  end)

  it("of a space after the password is named, and a lone word before the @ is then the user", function()
    lab:redis("ACL", "SETUSER", "app", "on", ">hunter2", "~*", "+@all")
    local function enqueue(text)
      local options = { url = "redis://app@127.0.0.1:" .. lab.server.port, password_file = Lab.write(lab:path(), text) }
      return select(2, lab:connect(options):queue("q"):enqueue("job"))
    end
    assert.equal("queued", enqueue("hunter2\r\n"))
    assert.matches("wrong user name or password %(the password ends with a space%)$", enqueue("hunter2 \n"))
  end)

  it("of testing.reset on another Redis than the tests' own removes nothing, unless it is forced", function()
    local port = tostring(process.free_port())
    lab:spawn({ os.getenv("JOBQ_REDIS_SERVER") or "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "" })
    local client = lab:connect({ url = "redis://127.0.0.1:" .. port })
    assert(client:queue("q"):enqueue("job"))
    local code, message = Lab.code(testing.reset(client))
    assert.matches("testing.server did not start.*force = true", message)
    assert.same({ "invalid", { "q" } }, { code, client:queues() })
    assert.same({ true, {} }, { testing.reset(client, { force = true }), client:queues() })
  end)

  it("of raising a request keeps its secrets out of the record and the log", function()
    assert(lab.q:enqueue("job", {}, { id = "a", attempts = 1 }))
    lab:drain(function()
      -- stylua: ignore
      error({
        status = 401, authorization = "Bearer hunter2", ["X-Api-Key"] = "hunter2", accessToken = "hunter2",
        db_password = "hunter2", url = "https://app:hunter2@example.test/a", "bearer hunter2", author = "Ann",
        privatekey = "hunter2", redis = "redis://hun/hunter2@db", link = "https://example.test/?a=1&api_key=hunter2",
      })
    end)
    local message = lab.q:get("a").error
    assert.matches("author = Ann, authorization = ***, db_password = ***", message, 1, true)
    assert.matches("status = 401", message)
    assert.not_matches("hunter2", message .. lab:logged())
  end)

  it("of time is not made by jobq errors, which gives its example's own", function()
    for id, backoff in pairs({ first = 600, last = 60000 }) do
      assert(lab.q:enqueue("job", {}, { id = id, backoff = backoff }))
    end
    lab:drain(function()
      error("no", 0)
    end)
    local time = os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(lab.q:get("first").run_at))
    assert.matches(time .. "  first", installed(lab):ok({ "errors" }), 1, true)
  end)
end)
