-- The limits in docs/hosted.md, each imposed by a local server or a proxy. login_spec.lua has passwords that change.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local Sentinel = require("spec.support.sentinel")
local json = require("jobq.util.json")
local tour = require("spec.support.tour")

describe("a hosted server", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  --- The findings of one check, each as "status: message".
  local function doctor(check, ...)
    local found = {}
    for _, finding in ipairs(json.decode((select(2, installed(lab):run({ "doctor", "--json", ... }))))) do
      found[#found + 1] = finding.check == check and finding.status .. ": " .. finding.message or nil
    end
    return table.concat(found, "\n")
  end

  it("that lacks nothing gets no finding", function()
    assert.same({ "ok: no optional command is missing", "ok" }, { doctor("commands"), doctor("scripts"):sub(1, 2) })
  end)

  it("with at most 3,999 arguments takes the widest jobs, the longest lists and the whole API", function()
    local proxy, wide, ids = lab:hosted("words"), {}, {}
    local client = lab:connect({ url = proxy.url })
    for i = 1, 5000 do
      wide[("%x"):format(i)], ids[i] = i <= 2500 and 1 or nil, i
    end
    local q = client:queue("q")
    assert(q:enqueue("job", wide, { id = "wide", delay = 600 }))
    assert(q:enqueue("job", wide, { id = "wide", replace = true }))
    assert(q:schedule("wide", { every = 3600, name = "job", args = wide }))
    assert.same(wide, q:schedules()[1].args)
    assert(q:enqueue_many(Lab.numbered(5000, { priority = 1, keep = 60, delay = 600 })))
    assert.equal(5000, #q:get_many(ids))
    local text = installed(lab):ok({ "export", "q", "--url", proxy.url })
    assert.equal(5001, installed(lab):json({ "import", "copy", "--url", proxy.url, input = text }).imported)
    assert.equal(5001, q:promote_all())
    assert.equal(5001, client:worker({ queues = { "q" } }):handle("job", function() end):run({ burst = true }))
    assert.is_true(q:destroy())
    tour(client, "one")
    assert.not_matches("refused", proxy.process:output())
    assert.matches(
      "too many",
      select(2, client._router:call({ slot = 0, bytes = require("jobq.core").command({ "DEL" }, ids) }))
    )
  end)

  it("with at most 3,999 arguments is not asked to wait on more partitions at once", function()
    local sources = {}
    for i = 1, 4500 do
      sources[i] = { partition = lab.q._partitions.list[1], identity = { worker = "w" } }
    end
    local keys = 0
    for _, wakeup in ipairs(require("jobq.worker.wakeup").all(lab.client._router, sources)) do
      assert.is_true(wakeup.foreign or #wakeup:command() < 4000)
      keys = keys + (wakeup.foreign and 0 or #wakeup.sources)
    end
    assert.equal(4500, keys)
  end)

  it("that wants keys declared runs the scripts by their first line", function()
    local proxy = lab:hosted("directive")
    tour(lab:connect({ url = proxy.url }), "one")
    assert.matches("^ok", doctor("scripts", "--url", proxy.url))
  end)

  it("that wants keys declared and ignores that line stores no job, and the message has the remedy", function()
    local proxy = lab:hosted("declared")
    local code, message = Lab.code(lab:connect({ url = proxy.url }):queue("q"):enqueue("job"))
    assert.same({ "redis", 0 }, { code, lab.q:stats().totals.queued })
    assert.matches("--default_lua_flags=allow-undeclared-keys", message, 1, true)
    assert.matches("^fail: .*undeclared key.*default_lua_flags", doctor("scripts", "--url", proxy.url))
  end)

  it("with greedy hash tags refuses a brace in an id before anything is stored, and does all else", function()
    local proxy = lab:hosted("greedy")
    local client = lab:connect({ url = proxy.url })
    local q = client:queue("q")
    assert.matches("^the id 'a}b' has a '}'", select(2, q:enqueue("job", {}, { id = "a}b" })))
    assert.matches("^the group '{7}' has a '}'", select(2, q:enqueue("job", {}, { group = "{7}" })))
    local refusal = { q:enqueue_many({ { "job" }, { "job", {}, { id = '{"a":1}' } } }) }
    assert.same({ "job 2: the id", "invalid", { false, false } }, { refusal[2]:sub(1, 13), refusal[3], refusal[5] })
    assert.equal("invalid", (Lab.code(q:schedule("{a}", { every = 60, name = "job" }))))
    assert.matches(
      "has a '}'",
      (installed(lab):refused(1, { "import", "q", "--url", proxy.url, input = '{"id":"}","name":"a"}' }))
    )
    assert.same({}, lab:keys("*"))
    assert.matches("^warn: a '}' in an id", doctor("scripts", "--url", proxy.url))

    assert(client:queue("several"):configure({ partitions = 3 }))
    tour(client, "several")
    lab:worker("", { client = { url = proxy.url }, queues = { "q", "other" } })
    lab:await_stat("workers", 1)
    assert(q:enqueue("job", {}, { id = "a{b" }))
    lab:await_stat("done", 1)
    assert.equal("queued", select(2, lab.q:enqueue("job", {}, { id = "a}b", delay = 600 })), "Redis itself takes it")
  end)

  it("with greedy hash tags loses no other job of nginx's shared calls to such an id", function()
    local nginx = Nginx.start(lab, { client = { url = lab:hosted("greedy").url } })
    local code = nginx:run([[
      for _, id in ipairs({ "a", "}", "b" }) do assert(q:enqueue_later("job", {}, { id = id })) end
      return (select(3, q:enqueue("job", {}, { id = "c}" })))
    ]])
    assert.equal("invalid", code)
    nginx:await_log("enqueue_later has dropped job } of queue q")
    assert.equal(2, lab.q:stats().waiting)
  end)

  it("without WAIT, ROLE and SCAN does all that needs none of them", function()
    lab:use(lab:start_server({ 'rename-command WAIT ""', 'rename-command ROLE ""', 'rename-command SCAN ""' }))
    tour(lab.client, "one")
    local _, message, code, id = lab:connect({ replicas = 1 }):queue("q"):enqueue("job")
    assert.same({ "unconfirmed", "waiting" }, { code, lab.q:get(id).state })
    assert.matches("unknown command .WAIT", message)
    assert.matches("unknown command .SCAN", select(2, lab.q:destroy()))
    assert.matches("^ok: there is no WAIT.*\nok: there is no ROLE.*\nwarn: there is no SCAN", doctor("commands"))
    assert.matches("^fail: there is no WAIT", doctor("commands", "--replicas", "1"))
  end)

  it("without ROLE is reached through Sentinel", function()
    local watched = Sentinel.start(lab, { sentinels = 1, config = { 'rename-command ROLE ""' } })
    assert.is_nil((Lab.ask(watched.primary, "ROLE")))
    tour(lab:connect(watched.options), "one")
    local flags = { "--sentinel-name", watched.name, "--sentinel-nodes", watched.options.sentinel.nodes[1] }
    assert.matches("^warn: there is no ROLE", doctor("commands", (table.unpack or unpack)(flags)))
  end)

  it("under volatile-lru loses no job or lease when it is full", function()
    lab:redis("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    assert(lab.q:enqueue_many(Lab.numbered(200, { keep = 600, deadline = 600, meta = { 1 } })))
    assert(lab.q:schedule("a", { cron = "@yearly", tz = "Europe/Berlin", name = "job" }))
    local ran = lab:drain(function(args)
      if args.n == 100 then
        lab:redis("CONFIG", "SET", "maxmemory", 1)
        Lab.eventually(function()
          return not lab:keys("*:job:*")[1]
        end)
      end
    end)
    assert.same({ 200, 200, 1 }, { #ran, lab.q:stats().totals.done, #lab.q:schedules() })
    assert.matches("^warn: maxmemory%-policy is volatile%-lru", doctor("eviction"))
  end)
end)
