-- The everyday calls and options inside nginx, on the partitions of a cluster.
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

describe("inside nginx", function()
  local lab = Lab.each(before_each, after_each, true)

  it("meta, retry options, zones, promote, get_many, delete and destroy work on a cluster", function()
    local cluster = Cluster.start(lab)
    local nginx, client = Nginx.start(lab, { client = cluster.options }), lab:connect(cluster.options)
    local q = client:queue("q")
    assert(q:configure({ partitions = 6 }))
    nginx:run([[client:use(function(request) request.opts.meta = { trace = ngx.ctx.trace } end)]])
    local enqueue, connections, ids =
      nginx:handler([[
      ngx.ctx.trace = "t" .. input
      local options = { id = input, keep = 600, backoff = input % 2 == 0 and { 600 } or 600, deadline = 9000 }
      return (input % 3 == 0 and q.enqueue_later or q.enqueue)(q, "job", { n = tonumber(input) }, options)
    ]]), {}, {}
    for i = 1, 30 do
      connections[i] = enqueue(i)
    end
    for i, connection in ipairs(connections) do
      ids[i] = assert(Nginx.results(connection))
    end
    lab:await_stat("waiting", 30, q)
    local worker = client:worker({ queues = { "q" } }):handle("job", function(_, job)
      return job.attempt > 1 and job.meta.trace or nil, "down"
    end)
    assert.equal(30, worker:run({ burst = true }))
    assert.same({ true, 29 }, { nginx:run([[return q:promote(1), q:promote_all({ error = "down" })]]) })
    assert.equal(30, worker:run({ burst = true }))

    local records = nginx:run(("return q:get_many({ %s, 'none' })"):format(table.concat(ids, ", ")))
    for i = 1, 30 do
      assert.equal("t" .. i, records[i].result)
    end
    assert.same({ false, true }, { records[31], nginx:run([[return q:delete(1)]]) })
    assert.is_true(
      nginx:run([[return q:schedule("noon", { cron = "0 12 * * *", tz = "Asia/Kathmandu", name = "job" })]])
    )
    assert.equal("06:15", os.date("!%H:%M", q:schedules()[1].next_at))
    assert.is_true(nginx:run([[return q:destroy()]]))
    for _, node in ipairs(cluster.primaries) do
      assert.same({}, (Lab.ask(node, "KEYS", "*")))
    end
    assert.equal("", nginx:complaints())
  end)

  it("a worker reads a job's meta, names its pause, and renews a zone", function()
    lab:use(lab:start_server())
    assert(lab.q:schedule("noon", { cron = "@yearly", tz = "Asia/Kathmandu", name = "job" }))
    lab:redis("ZADD", "jobq:{q}:zones", "0", "Asia/Kathmandu")
    assert(lab.q:enqueue("job", {}, { id = "a", meta = { trace = "t" }, attempts = 7 }))
    Nginx.start(lab):run([[
      local worker = client:worker({ queues = { "q" }, concurrency = 5 })
      worker:handle("job", function(_, job) return jobq.retry(job.meta.trace .. job.attempts, 5000) end)
      return worker:start()
    ]])
    lab:await_stat("retried", 1)
    assert.same({ "t7", true }, { lab.q:get("a").error, lab.q:get("a").run_at > lab:now() + 4900 })
    Lab.eventually(function()
      return tonumber(lab:redis("ZSCORE", "jobq:{q}:zones", "Asia/Kathmandu")) > (lab:now() + 80000) * 1e6
    end)
  end)
end)
