local Lab = require("spec.support.lab")
local jobq = require("jobq")
local url = require("jobq.util.url")

describe("misuse", function()
  local client = jobq.new({ url = "unix:///nowhere/redis.sock" })
  local q, worker = client:queue("q"), client:worker({ queues = { "q" } })

  -- stylua: ignore
  local CASES = {
    { "unknown option 'uri'", jobq.new, { uri = "x" } },
    { "option 'timeout' must be", jobq.new, { timeout = "2" } },
    { "option 'prefix' must be", jobq.new, { prefix = "a{b}" } },
    { "option 'layout' must be", jobq.new, { layout = "flat" } },
    { "unknown option 'tls.ca'", jobq.new, { tls = { ca = "x" } } },
    { "option 'sentinel.name' must be", jobq.new, { sentinel = { nodes = { "h:1" } } } },
    { "option 'cluster' cannot be used", jobq.new, { cluster = { "h:1" }, layout = "plain" } },
    { "the options must be a table", jobq.new, "redis://h" },
    { "the queue name must be", client.queue, client, "two words" },
    { "unknown job option 'tries'", client.queue, client, "q", { tries = 1 } },
    { "option 'id' belongs to one job", client.queue, client, "q", { id = "x" } },
    { "with a colon", q.enqueue, "job", {} },
    { "the job name must be a string", q.enqueue, q, { a = 1 } },
    { "unknown job option 'dealy'", q.enqueue, q, "job", {}, { dealy = 1 } },
    { "option 'attempts' must be", q.enqueue, q, "job", {}, { attempts = 0 } },
    { "option 'delay' must be", q.enqueue, q, "job", {}, { delay = 0 / 0 } },
    { "option 'dedup' must be", q.enqueue, q, "job", {}, { dedup = true } },
    { "option 'keep' must be", q.enqueue, q, "job", {}, { keep = math.huge } },
    { "not milliseconds", q.enqueue, q, "job", {}, { at = 1798202533633 } },
    { "option 'priority' must be", q.enqueue, q, "job", {}, { priority = 1.5 } },
    { "exclude each other", q.enqueue, q, "job", {}, { delay = 1, at = 1 } },
    { "option 'replace' needs option 'id'", q.enqueue, q, "job", {}, { replace = true } },
    { "option 'debounce_max' needs", q.enqueue, q, "job", {}, { debounce_max = 1 } },
    { "job 2: must be a list", q.enqueue_many, q, { { "job" }, { name = "job" } } },
    { "job 2: must be a list", q.enqueue_many, q, { { "job" }, nil, { "job" } } },
    { "the state must be one of", q.list, q, "failed" },
    { "option 'limit' must be", q.list, q, "dead", { limit = 0 } },
    { "the state must be one of", q.purge, q, "running" },
    { "option 'rate' must be", q.configure, q, { rate = 10 } },
    { "the timeout must be", q.wait, q, "id" },
    { "either option 'every' or option 'cron'", q.schedule, q, "key", { name = "job" } },
    { "option 'opts.id' cannot be used", q.schedule, q, "key", { name = "job", every = 1, opts = { id = "x" } } },
    { "option 'queues' must be", client.worker, client, { queues = {} } },
    { "option 'queues' must be", client.worker, client, { queues = { "a", b = 1 } } },
    { "each weight in option 'queues'", client.worker, client, { queues = { a = 0 } } },
    { "the handler must be a function", worker.handle, worker, "job" },
    { "the event must be one of", worker.on, worker, "failed", print },
    { "unknown option 'once'", worker.run, worker, { once = true } },
    { "the delay must be", jobq.later, -1 },
  }
  for _, case in ipairs(CASES) do
    it("raises at the caller: " .. case[1], function()
      local ok, message = pcall(function()
        local _ = case[2](case[3], case[4], case[5], case[6])
      end)
      assert.is_false(ok)
      assert.matches("^spec/queue/misuse_spec.lua:%d+: jobq: ", message)
      assert.matches(case[1], message, 1, true)
    end)
  end
end)

describe("a URL", function()
  for text, expected in pairs({
    ["redis://cache"] = "cache:6379 db 0",
    ["REDIS://cache:7000/\n"] = "cache:7000 db 0",
    ["\239\187\191 redis://cache:7000/3/ \r\n"] = "cache:7000 db 3",
    ["redis://[::1]:7000/2"] = "[::1]:7000 db 2",
    ["rediss://:secret@cache"] = "cache:6379 db 0 tls password secret",
    ["redis://secret@cache"] = "cache:6379 db 0 password secret",
    ["redis://app:p%40ss%2Fw%3Ard@cache"] = "cache:6379 db 0 user app password p@ss/w:rd",
    ["redis://app:a@b/c#d?e=100%@cache/1"] = "cache:6379 db 1 user app password a@b/c#d?e=100%",
    ["redis://cache?db=4&password=a@b"] = "cache:6379 db 4 password a@b",
    ["unix:///run/redis@1.sock?db=2"] = "/run/redis@1.sock db 2",
    ["unix://app:pw@/run/my%20redis.sock"] = "/run/my redis.sock db 0 user app password pw",
    ["unix:/run/redis.sock"] = "/run/redis.sock db 0",
  }) do
    it("is read as people paste it: " .. expected, function()
      local parts = assert(url.parse(text))
      local got = ("%s db %d"):format(parts.node.name, parts.db) .. (parts.tls and " tls" or "")
      got = got .. (parts.username and " user " .. parts.username or "")
      assert.equal(expected, got .. (parts.password and " password " .. parts.password or ""))
    end)
  end

  for text, cause in pairs({
    ["cache:6379"] = "must start with redis://",
    ["http://:hunter2@cache"] = "must start with redis://",
    ["redis://:hunter2@cache:70000"] = "the port",
    ["redis://app:hunter2"] = "the port",
    ["redis://:hunter2@::1"] = "IPv6 address needs brackets",
    ["redis://:hunter2@cache/main"] = "the database",
    ["redis://cache?hunter2=1"] = "only db, username and password",
    ["redis://cache:"] = "a colon and no port",
    ["redis://:"] = "no host; is a variable",
    ["redis://"] = "no host; is",
    ["redis://:hunter2@:6380/0"] = "no host",
    [" "] = "option 'url' is empty",
    ["unix://redis.sock"] = "must be absolute",
  }) do
    it("is refused with its cause, and without its password: " .. cause, function()
      local _, message = pcall(jobq.new, { url = text })
      assert.matches(cause, message, 1, true)
      assert.not_matches("hunter2", message)
    end)
  end
end)

describe("a client", function()
  local lab = Lab.each(before_each, after_each)

  it("connects by Unix socket, and with a user, a password and a database", function()
    lab:redis("ACL", "SETUSER", "app", "on", ">p@ss word", "~*", "+@all")
    local address = lab.server.url:gsub("//", "//app:p%%40ss%%20word@")
    local id = assert(lab:connect({ url = address .. "/5" }):queue("q"):enqueue("job"))
    assert.equal("not_found", (Lab.code(lab.q:get(id))))
    assert.equal(id, lab:connect({ url = "unix://" .. lab.server.socket .. "?db=5" }):queue("q"):get(id).id)

    local wrong = lab:connect({ url = lab.server.url:gsub("//", "//app:hunter2@") })
    local code, message = Lab.code(wrong:queue("q"):enqueue("job"))
    assert.equal("auth", code)
    assert.not_matches("hunter2", message)
    assert.equal("auth", (Lab.code(wrong:worker({ queues = { "q" } }):run())))
  end)

  it("takes its URL from JOBQ_URL, then REDIS_URL", function()
    local program = Lab.LUA .. [[ -e 'print(select(2, require("jobq").new():queue("q"):enqueue("job")))']]
    local good, bad = lab.server.url, "unix:///nowhere"
    assert.equal("queued\n", (lab:shell(("JOBQ_URL=%s REDIS_URL=%s %s"):format(good, bad, program))))
    assert.equal("duplicate\n", (lab:shell(("REDIS_URL=%s %s"):format(good, program))))
    assert.matches("$JOBQ_URL is empty", lab:shell(("JOBQ_URL= REDIS_URL=%s %s"):format(good, program)), 1, true)
    assert.matches("$JOBQ_URL is not a Redis URL", lab:shell("JOBQ_URL=oops " .. program), 1, true)
  end)

  it("changes no option table, sets no global, and keeps prefixes apart", function()
    local defaults, options = { attempts = 5 }, { id = "k", delay = 1 }
    local other = lab:connect({ prefix = "other" })
    local q = other:queue("q", defaults)
    defaults.attempts = "changed later"
    assert(q:enqueue("job", {}, options))
    assert.same({ id = "k", delay = 1 }, options)
    assert.matches("^1||q%d+a5w1000|job$", lab:redis("HGET", "other:{q}:jobDetails:k", "jobq:job"))
    assert.same({ { "q" }, {} }, { other:queues(), lab.client:queues() })

    local process = lab:lua([[
      setmetatable(_G, { __newindex = function(_, name) error("global " .. name) end })
      local client = jobq.new({ url = URL })
      client:queue("q"):enqueue("job")
      note("ran", client:worker({ queues = { "q" } }):handle("job", function() end):run({ burst = true }))
    ]])
    assert.same({ "exit", 0 }, { process:wait() })
    assert.same({ "1" }, lab:notes("ran"))
  end)

  it("lets go of its connections when closed or collected", function()
    local function connections()
      return select(2, lab:redis("CLIENT", "LIST"):gsub("\n", "")) - 1
    end
    local closed = lab:connect()
    assert(closed:queue("q"):enqueue("job"))
    assert(jobq.new({ url = lab.server.url }):queue("q"):stats())
    if not jit then
      assert(load("local c <close> = ...; assert(c:queue('q'):stats())"))(lab:connect())
    end
    assert.is_true(connections() >= 1)
    closed:close()
    if jit then
      jit.flush() -- Compiled code can refer to the objects that it was recorded with.
    end
    Lab.eventually(function()
      collectgarbage()
      return connections() == 0
    end)
  end)
end)
