-- Limiters in the command, and in nginx.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

describe("limiters", function()
  local install = Cli.installer(teardown)
  local lab = Lab.each(before_each, after_each)

  it("show in jobq limiters, show and metrics, where a key stays text and is no label", function()
    local cli, hosts = install(lab), lab.client:limiter("host", { rate = { 1, 600 } })
    assert.matches("No limiter", table.concat({ cli:run({ "limiters" }) }))
    for n, host in ipairs({ "a", "a", "\27[2J", "\27[2J", "\27[2J" }) do
      assert(lab.q:enqueue("job", { host = host }, { id = n }))
    end
    lab:drain(function(args, job)
      job:acquire({ hosts, args.host })
    end)
    assert.matches("host +0 +3 +2 +3\n.*host +\\x1b%[2J +0 +2 .*host +a +0 +1 ", cli:ok({ "limiters" }))
    local found = cli:json({ "limiters", "--limit", "1" })
    assert.same({ { limiter = "host", key = "\27[2J", held = 0, waiting = 2 } }, found.keys)
    assert(hosts:throttle(60, "idle"))
    assert.equal("idle", cli:json({ "limiters" }).keys[3].key)
    assert.matches("its turn at the limiter 'host'", cli:ok({ "show", "q", "2" }))
    assert.matches('\njobq_limiter_waiting{limiter="host"} 3\n', cli:ok({ "metrics" }))
    cli:ok({ "import", "copy", input = cli:ok({ "export", "q" }) })
    assert.equal(3, lab.client:queue("copy"):stats().waiting)
  end)

  it("bind a worker in nginx together with a plain one", function()
    local body = [[
      job:acquire(client:limiter("one", { concurrency = 1 }))
      local other = client:queue("inside")
      assert(select(2, other:enqueue("mark", {}, { id = "mark", dedup = 0 })) == "queued", "two are inside")
      jobq.sleep(0.002)
      assert(other:cancel("mark"))]]
    local nginx = Nginx.start(lab)
    nginx:run(([[
      local worker = client:worker({ queues = { "q" }, concurrency = 5 })
      assert(worker:handle("job", function(_, job) %s end):start())]]):format(body))
    lab:worker(body)
    lab:await_stat("workers", 2)
    assert(lab.q:enqueue_many(Lab.numbered(100, { attempts = 1 })))
    Lab.eventually(function()
      local totals = lab.q:stats().totals
      return totals.done + totals.died == 100
    end)
    assert.same({ 0, "" }, { lab.q:stats().dead, nginx:complaints() })
  end)
end)
