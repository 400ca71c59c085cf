-- How a worker fetches from many queues, from a distant Redis, and within limits.
local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local Sentinel = require("spec.support.sentinel")
local certificates = require("spec.support.certificates")
local jobq = require("jobq")
local loader = require("spec.support.loader")
local servers = require("spec.support.servers")

for _, concurrency in ipairs({ 1, 20 }) do
  describe("a worker with a concurrency of " .. concurrency, function()
    local lab = Lab.each(before_each, after_each)

    local function count_scripts()
      return loader.count_calls(lab.server)
    end

    local function drain(handler)
      local worker = lab.client:worker({ queues = { "q" }, concurrency = concurrency })
      return worker:handle("job", handler):run({ burst = true })
    end

    it("spends two syncs and one BLPOP on a job when it is idle, and sends nothing else", function()
      local worker = lab:worker("", { concurrency = concurrency, lease = 60 })
      local function await_idle(done)
        lab:await_stat("done", done)
        Lab.eventually(function()
          return servers.info(lab.server, "clients", "blocked_clients") == "1", worker:output()
        end)
      end
      local monitor = lab:spawn({ "redis-cli", "-s", lab.server.socket, "MONITOR" })
      monitor:await_lines()
      -- The spec's own calls go through the Unix socket, so that all commands on TCP are the worker's.
      lab.q = lab:connect({ url = "unix://" .. lab.server.socket }):queue("q")
      local done = 0
      Lab.eventually(function() -- A sync that the clock asks for can fall among those of a job.
        await_idle(done)
        done = done + 1
        lab:redis("ECHO", "before " .. done)
        assert(lab.q:enqueue("job", { n = done }))
        await_idle(done)
        lab:redis("ECHO", "after " .. done)
        local seen = Lab.eventually(function()
          return monitor:output():match(('"before %d"(.*)"after %d"'):format(done, done))
        end)
        local commands = {}
        for command in seen:gmatch('%[0 127[%d.:]+%] "(%u+)"') do
          table.insert(commands, (command == "EVALSHA" or command == "FCALL") and "sync" or command)
        end
        table.sort(commands)
        local sent = table.concat(commands, " ")
        return sent == "BLPOP sync sync", sent
      end)
    end)

    it("keeps strict order between a claim that has to be read and one that comes with its details", function()
      assert(lab.q:enqueue("job", { text = ("x"):rep(2 ^ 20) }))
      assert(lab.client:queue("later"):enqueue("job"))
      local order = {}
      local worker = lab.client:worker({ queues = { "q", "later" }, concurrency = concurrency })
      worker:handle("job", function(_, job)
        table.insert(order, job.queue)
      end)
      assert(worker:run({ burst = true }))
      assert.same({ "q", "later" }, order)
    end)

    it("serves the last of 200 queues on a distant Redis, and keeps its leases", function()
      local queues = {}
      for i = 1, 200 do
        queues[i] = i < 200 and "q" .. i or "q"
      end
      local client = { url = lab:delay(20).url, timeout = 20 }
      local worker = lab:worker("", { queues = queues, concurrency = concurrency, client = client })
      lab:await_stat("workers", 1)
      assert(lab.q:enqueue_many(Lab.numbered(300)))
      assert.same({ 0, "" }, { lab:await_stat("done", 300).totals.retried, worker:output() })
    end)

    it("that crashes leaves each job that it fetched ahead with its own priority", function()
      assert(lab.q:enqueue_many(Lab.numbered(500)))
      lab:worker("if args.n == 300 then os.exit(3) end", { lease = 1, concurrency = concurrency }):wait()
      assert(lab.q:enqueue("job", { n = 0 }, { priority = 100 }))
      assert(lab.q:pause())
      lab:worker([[note("job", args.n)]], { lease = 1 })
      lab:await_stat("running", 0)
      assert(lab.q:resume())
      lab:await_stat("done", 501)
      assert.equal("0", lab:notes("job")[1])
    end)

    it("reports large results before they pile up", function()
      assert(lab.q:enqueue_many(Lab.numbered(80, { keep = 60 })))
      local returned, most_unreported, result = 0, 0, ("x"):rep(2 ^ 20)
      drain(function()
        local before = returned
        most_unreported = math.max(most_unreported, before - lab.q:stats().totals.done)
        returned = returned + 1
        return result
      end)
      assert.same({ 80, true }, { lab.q:stats().totals.done, most_unreported <= 16 + concurrency })
    end)

    for name, limit in pairs({ rate = { 100000, 1 }, concurrency = 100 }) do
      it("fetches ahead within a queue's " .. name, function()
        assert(lab.q:configure({ [name] = limit }))
        assert(lab.q:enqueue_many(Lab.numbered(3000)))
        local before = count_scripts()
        assert.equal(3000, drain(function() end))
        assert.is_true(count_scripts() - before < 1500)
      end)
    end

    it("gets the details with a large claim, when a limit binds and Redis is far away", function()
      assert(lab.q:configure({ concurrency = 60 }) and lab.q:enqueue_many(Lab.numbered(1800)))
      local monitor = lab:spawn({ "redis-cli", "-s", lab.server.socket, "MONITOR" })
      monitor:await_lines()
      local client = lab:connect({ url = lab:delay(20).url })
      local worker = client:worker({ queues = { "q" }, concurrency = concurrency })
      assert.equal(1800, worker:handle("job", function() end):run({ burst = true }))
      lab:redis("ECHO", "the end")
      Lab.eventually(function()
        return monitor:output():find('"the end"', 1, true)
      end)
      local _, reads = monitor:output():gsub('%d%] "HGETALL"', "")
      assert(reads < 600, reads) -- The first claims are made before it knows of the limit.
    end)

    for name, settings in pairs({ concurrency = { concurrency = 60 }, ["ordered groups"] = { ordered = true } }) do
      it("claims all that it may in one sync under " .. name .. ", when Redis is far away", function()
        local jobs = Lab.numbered(1800)
        for i, job in ipairs(jobs) do
          job[3] = { group = i % 60 }
        end
        assert(lab.q:configure(settings) and lab.q:enqueue_many(jobs))
        local client, before = lab:connect({ url = lab:delay(20).url }), count_scripts()
        local worker = client:worker({ queues = { "q" }, concurrency = concurrency })
        assert.equal(1800, worker:handle("job", function() end):run({ burst = true }))
        local syncs = count_scripts() - before -- It takes 30 at best, and 90 if each claims a third.
        assert(syncs < 70, syncs)
      end)
    end
  end)
end

describe("a concurrent worker, whose handlers enqueue and report progress,", function()
  local lab = Lab.each(before_each, after_each, true)

  local PLACES = {
    ["a unix socket"] = function()
      return { url = "unix://" .. lab:start_server().socket }
    end,
    TLS = function()
      local certs = certificates(lab)
      return { url = servers.tls_server(lab, certs).tls_url, tls = { ca_file = certs.ca_file } }
    end,
    Sentinel = function()
      return Sentinel.start(lab, { sentinels = 1, down_after = 60 }).options
    end,
    ["a cluster"] = function()
      return Cluster.start(lab, { config = { ["cluster-node-timeout"] = 60000 } }).options
    end,
  }

  for place, start in pairs(PLACES) do
    it("works on " .. place, function()
      local client = lab:connect(start())
      local q, replies = client:queue("q"), client:queue("replies")
      assert(q:configure({ partitions = 4 }))
      assert(q:enqueue_many(Lab.numbered(200)))
      local worker, running, most = client:worker({ queues = { "q", "replies" }, concurrency = 30 }), 0, 0
      worker:handle("job", function(args, job)
        running = running + 1
        most = math.max(most, running)
        repeat
          jobq.sleep(0.005)
        until most == 30
        assert(job:progress(1))
        assert(replies:enqueue("reply", { n = args.n, text = ("x"):rep(50000) }))
        running = running - 1
      end)
      assert.equal(400, worker:handle("reply", function() end):run({ burst = true }))
      assert.same({ 200, 200, "" }, { q:stats().totals.done, replies:stats().totals.done, lab:logged() })
    end)
  end
end)
