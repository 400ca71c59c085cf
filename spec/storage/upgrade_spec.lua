-- What an older release left in another shape is converted once, in bounded calls that any client can take further.
local Lab = require("spec.support.lab")
local loader = require("spec.support.loader")
local release = require("spec.support.release")

describe("#not_5_5 the upgrade of a queue", function()
  local lab = Lab.each(before_each, after_each)

  local function settings()
    return lab:redis("HGET", "jobq:{q}:meta", "settings")
  end

  --- Has release 2822724 store jobs in backoff, which have no reason there.
  local function store_old_failures(count)
    local source = [[
      local client = jobq.new({ url = URL, timeout = 20, log = function() end })
      local jobs = {}
      for n = 1, %d do
        jobs[n] = { "job", { n = n }, { id = n, backoff = 1000 } }
      end
      assert(client:queue("q"):configure({ max_waiting = 5000 }))
      assert(client:queue("q"):enqueue_many(jobs))
      assert(client:worker({ queues = { "q" } }):handle("job", error):run({ burst = true }))
    ]]
    local old = lab:lua(source:format(count), release.interpreter(lab, release.FORMAT_2))
    assert.same({ "exit", 0 }, { old:wait() }, old:output())
  end

  it("gives every stored wait its reason", function()
    for _, command in ipairs(dofile("spec/fixtures/format-2-waits.lua")) do
      lab:redis((table.unpack or unpack)(command))
    end
    local expected = {
      q = {
        delay = "scheduled",
        debounce = "debounce",
        backoff = "backoff",
        later = "later",
        sleep_after_failure = "sleep",
      },
      ordered = { a1 = "backoff" },
      flows = { sleeping = "sleep", blocked = "children" },
    }
    for queue, reasons in pairs(expected) do
      for id, reason in pairs(reasons) do
        assert.equal(reason, assert(lab.client:queue(queue):get(id)).reason, id)
      end
    end
  end)

  it("takes several calls, lets enqueues in meanwhile, and is finished by another client", function()
    store_old_failures(1700)
    assert.equal("queued", select(2, lab.q:enqueue("job", {}, { id = "new" })))
    assert.equal("max_waiting=5000 revision=0", settings())

    local q = lab:connect():queue("q")
    assert.same({ 1, 1700 }, { q:stats().waiting, q:stats().delayed })
    assert.equal("max_waiting=5000 revision=1", settings())
    for id = 1, 1700, 33 do
      assert.equal("backoff", q:get(id).reason)
    end
    assert.is_false(lab:redis("HGET", "jobq:{q}:meta", "upgrade"))
  end)

  it("tells a user who may only read what the queue needs", function()
    store_old_failures(1)
    lab:redis("ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@all", "-@write")
    local reader = lab:connect({ url = (lab.server.url:gsub("//", "//reader:pw@")) }):queue("q")
    local code, message = Lab.code(reader:stats())
    assert.equal("auth", code)
    assert.matches("a user who may write has to open it first", message)
    assert(lab.q:stats())
    assert.equal(1, assert(reader:stats()).delayed)
  end)

  it("happens once, on a full Redis too", function()
    store_old_failures(3)
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    assert.equal("backoff", assert(lab.q:get(1)).reason)
    local before = loader.count_calls(lab.server)
    assert(lab.q:get(2))
    assert.equal(1, loader.count_calls(lab.server) - before)
  end)
end)
