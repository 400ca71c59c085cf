local Lab = require("spec.support.lab")
local loader = require("spec.support.loader")
local servers = require("spec.support.servers")

describe("replicas = 1", function()
  local lab = Lab.each(before_each, after_each, true)
  local primary, replica

  before_each(function()
    primary, replica = servers.pair(lab)
  end)

  local function queue(timeout, address)
    return lab:connect({ url = address or primary.url, replicas = 1, timeout = timeout }):queue("q")
  end

  it("is `unconfirmed` with replication cut, and what was confirmed survives a promotion", function()
    local q, confirmed = queue(20), {}
    for n = 1, 20 do
      confirmed[n] = assert(q:enqueue("job", { n = n }))
    end
    local ids = assert(q:enqueue_many({ { "job", { n = 21 } }, { "job", { n = 22 } } }))
    confirmed[21], confirmed[22] = ids[1], ids[2]
    servers.must(replica, "REPLICAOF", "NO", "ONE")

    q = queue(1)
    local ok, message, code, id = q:enqueue("job", { n = 23 })
    assert.same({ nil, "unconfirmed", q:id("job", { n = 23 }) }, { ok, code, id })
    assert.matches("^stored, but", message)
    assert.equal("waiting", q:get(id).state)
    assert.equal("unconfirmed", (Lab.code(q:enqueue("job", { n = 23 }))), "a duplicate is no safer than its original")
    local _, _, bulk_code, _, statuses = q:enqueue_many({ { "job", { n = 24 } }, { "job", { n = 1 } } })
    assert.same({ "unconfirmed", { "queued", "duplicate" } }, { bulk_code, statuses })

    primary:kill()
    lab:use(replica)
    assert.same(confirmed, lab:drain())
  end)

  it("waits for the replica on the new connection after a lost reply", function()
    local proxy = lab:proxy(primary.port)
    local q = queue(1, proxy.url)
    assert(queue(20):enqueue("first"))
    assert(require("jobq.process").kill(replica.pid, "STOP"))
    proxy.order("drop " .. loader.pattern("enqueue"))
    assert.equal("unconfirmed", (Lab.code(q:enqueue("job"))))
    assert.same({ 1, 2 }, { proxy.cuts(), q:stats().waiting })
  end)

  it("is `unconfirmed`, with the id, when the answer to WAIT is lost", function()
    local proxy = lab:proxy(primary.port)
    local q = queue(20, proxy.url)
    proxy.order("drop %$4%s+WAIT")
    local _, _, code, id = q:enqueue("job")
    assert.same({ "unconfirmed", q:id("job") }, { code, id })
  end)

  it("holds up nothing but enqueues", function()
    local client = lab:connect({ url = primary.url, replicas = 1 })
    assert(client:queue("q"):enqueue("job"))
    servers.must(primary, "CONFIG", "RESETSTAT")
    assert.equal(1, client:worker({ queues = { "q" } }):handle("*", function() end):run({ burst = true }))
    assert(client:queue("q"):pause())
    assert.is_nil(servers.info(primary, "commandstats", "cmdstat_wait"))
  end)
end)
