local Cluster = require("spec.support.cluster")
local Lab = require("spec.support.lab")
local certificates = require("spec.support.certificates")
local core = require("jobq.core")
local process = require("jobq.process")
local grant = require("spec.support.grant")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")
local to_source = require("spec.support.to_source")
local tour = require("spec.support.tour")

local must = servers.must

local function numbered(first, last)
  local jobs = {}
  for n = first, last do
    jobs[#jobs + 1] = { "job", { n = n } }
  end
  return jobs
end

local function slot_of(key)
  return core.crc16(key) % 16384
end

describe("a cluster", function()
  local lab, shared, cluster = Lab.each(before_each, after_each, true), nil, nil

  -- A new cluster takes two seconds to serve, so these tests share one.
  setup(function()
    shared = Lab.new()
    cluster = Cluster.start(shared, { config = { ["cluster-node-timeout"] = 60000 } })
  end)
  teardown(function()
    shared:close()
  end)
  before_each(function()
    for _, node in ipairs(cluster.primaries) do
      must(node, "FLUSHALL")
      must(node, "CONFIG", "RESETSTAT")
    end
    cluster:await_health()
  end)

  local function errors(kind)
    local count = 0
    for _, node in ipairs(cluster.primaries) do
      count = count + tonumber((servers.info(node, "errorstats", "errorstat_" .. kind) or "0"):match("%d+"))
    end
    return count
  end

  local function elsewhere(slot)
    return cluster:owner(slot) % 3 + 1
  end

  local function assert_each_ran_once(count)
    local runs, seen = lab:notes("job"), {}
    for _, n in ipairs(runs) do
      assert.is_nil(seen[n])
      seen[n] = true
    end
    assert.equal(count, #runs)
  end

  it("serves one worker from queues on three nodes, and lists them", function()
    local names, down = { "a", "b", "c" }, servers.server(lab)
    down:kill()
    local client = lab:connect({ cluster = { down.address, cluster.options.cluster[1] } })
    assert.same({ 3, 1, 2 }, { cluster:owner("a"), cluster:owner("b"), cluster:owner("c") })
    local worker = lab:worker([[note("job", job.queue)]], { client = cluster.options, queues = names })
    for i, name in ipairs(names) do
      lab:await_stat("workers", 1, client:queue(name))
      assert(client:queue(name):enqueue("job"))
      lab:await_notes("job", i)
    end
    assert.same(names, lab:notes("job"))
    assert.same(names, client:queues())
    local workers = assert(client:workers())
    assert.same({ 1, worker.pid, names }, { #workers, workers[1].pid, workers[1].queues })
  end)

  it("sends the slices of a bulk enqueue to the nodes side by side", function()
    local q = lab:connect(cluster.options):queue("q")
    assert(q:configure({ partitions = 3 }))
    assert(q:enqueue_many(numbered(1, 30)))
    for i, held in ipairs(cluster.primaries) do -- whichever node is held up, the others get theirs
      local before = {}
      for j, node in ipairs(cluster.primaries) do
        before[j] = must(node, "DBSIZE")
      end
      local producer = lab:lua(([[
        local q, jobs = jobq.new(%s):queue("q"), {}
        for n = 1, 60 do jobs[n] = { "job", {}, { dedup = false } } end
        assert(q:stats())
        note("ready", "") await("go%d")
        assert(q:enqueue_many(jobs))
      ]]):format(to_source(merged(cluster.options, { timeout = 60 })), i))
      lab:await_notes("ready", i)
      must(held, "CLIENT", "PAUSE", 60000, "WRITE")
      lab:release("go" .. i)
      for j, node in ipairs(cluster.primaries) do
        Lab.eventually(function()
          return j == i or must(node, "DBSIZE") > before[j]
        end, 20)
      end
      must(held, "CLIENT", "UNPAUSE")
      assert.same({ "exit", 0 }, { producer:wait() })
    end
    assert.equal(210, q:stats().waiting)
  end)

  it("runs each job of 12 partitions once, on all three nodes, while 4,000 slots move", function()
    local q = lab:connect(cluster.options):queue("q")
    assert(q:configure({ partitions = 12 }))
    assert(q:enqueue_many(numbered(1, 3000)))
    for _, node in ipairs(cluster.primaries) do
      assert.is_true(#must(node, "KEYS", "*:queue") >= 3)
    end
    for _ = 1, 2 do
      lab:worker([[note("job", args.n) core.sleep(0.0005)]], { client = cluster.options })
    end
    local producer = lab:lua(([[
      local q, n = jobq.new(%s):queue("q"), 3000
      repeat
        local jobs = {}
        for i = 1, 20 do jobs[i] = { "job", { n = n + i } } end
        assert(table.concat((select(2, assert(q:enqueue_many(jobs))))) == ("queued"):rep(20))
        n = n + 20
        core.sleep(0.01)
      until os.rename(DIR .. "/stop", DIR .. "/stop")
      note("sent", n)
    ]]):format(to_source(merged(cluster.options, { timeout = 30 }))))
    lab:await_notes("job", 100)
    assert.equal(4000, cluster:move(0, 3999, 2))
    lab:release("stop")
    assert.same({ "exit", 0 }, { producer:wait() }, producer:output())
    local sent = tonumber(lab:notes("sent")[1])
    local stats = lab:await_stat("done", sent, q)
    assert_each_ran_once(sent)
    assert.same({ sent, 0, 0 }, { stats.totals.queued, stats.totals.lost, stats.waiting })
    assert.is_true(errors("MOVED") > 0)
    cluster:move(0, 3999, 1)
  end)

  it("keeps each group's order and limit on 12 partitions, whatever its name, while their slots move", function()
    local q, names, jobs = lab:connect(cluster.options):queue("q"), { "{q}", "}{", "a:b", "\0\255", "{" }, {}
    assert(q:configure({ partitions = 12, ordered = true }))
    for n = 1, 600 do
      jobs[n] = { "job", { n = n, g = n % 30 }, { group = names[n % 30 + 1] or n % 30, backoff = 0.01 } }
    end
    assert(q:enqueue_many(jobs))
    assert.same({ 30, 30 }, { q:stats().groups, #q:groups() })
    for _, node in ipairs(cluster.primaries) do
      assert.is_true(#must(node, "KEYS", "*}:groups") >= 1)
    end
    local body = [[
      if args.n > 300 then await("moving") end
      if args.n % 7 == 0 and job.attempt == 1 then return nil, "once" end
      note("g" .. args.g, args.n) jobq.sleep(0.002) note("g" .. args.g, args.n)
    ]]
    lab:worker(body, { client = cluster.options })
    lab:worker(body, { client = cluster.options, concurrency = 10 })
    lab:await_notes("g0", 2)
    local slots = {}
    for _, partition in ipairs(q._partitions.list) do
      slots[#slots + 1] = cluster:owner(partition.slot) == 1 and partition.slot or nil
    end
    local move = cluster:begin_move(slots, 2)
    move.keys(5)
    lab:release("moving")
    move.finish()
    assert.equal(0, lab:await_stat("done", 600, q).groups)
    for g = 0, 29 do
      local expected = {}
      for n = g == 0 and 30 or g, 600, 30 do
        expected[#expected + 1], expected[#expected + 2] = tostring(n), tostring(n)
      end
      assert.same(expected, lab:notes("g" .. g))
    end
    cluster:await_health()
    cluster:begin_move(slots, 1).finish()
  end)

  it("has every operation wait while its slot is on two nodes, and then go to the new one", function()
    local client, slot, moves = lab:connect(cluster.options), slot_of("tour"), 0
    local router, move = client._router, nil
    -- The move ends only once the call under test has met it.
    local handle_error = router.handle_error
    function router.handle_error(self, pending, text)
      if move and (text:find("^TRYAGAIN") or text:find("^ASK")) then
        move, moves = move.finish(), moves + 1
      end
      return handle_error(self, pending, text)
    end
    tour(client, "tour", function()
      if not move then
        cluster:await_health()
        move = cluster:begin_move({ slot }, elsewhere(slot))
        move.keys(3)
      end
    end)
    assert.is_true(moves >= 25, moves)
    assert.is_true(errors("MOVED") > 0)
    assert.equal(0, errors("CROSSSLOT"))
    assert(move).finish()
  end)

  it("recovers a dead worker's jobs across a move, and keeps a live one's lease", function()
    local q, slot = lab:connect(cluster.options):queue("q", { backoff = 0.01 }), slot_of("q")
    local body = [[note("start", job.name) await("gate") note("job", job.name)]]
    local workers = {}
    for i, name in ipairs({ "orphan", "kept" }) do
      assert(q:enqueue(name))
      workers[i] = lab:worker(body, { client = cluster.options, lease = 2 })
      lab:await_notes("start", i)
    end
    local move = cluster:begin_move({ slot }, elsewhere(slot))
    move.keys(2)
    workers[1]:kill()
    lab:worker(body, { client = cluster.options, lease = 2 }):await_lines()
    move.finish()
    assert.same({ "orphan", "kept", "orphan" }, lab:await_notes("start", 3))
    lab:release("gate")
    assert.equal(0, lab:await_stat("done", 2, q).totals.lost)
    assert_each_ran_once(2)
  end)

  it("follows ASK for the list of queues", function()
    local client, slot = lab:connect(cluster.options), slot_of("jobq:queues")
    assert(client:queue("q"):enqueue("job"))
    local move = cluster:begin_move({ slot }, elsewhere(slot))
    assert.equal(1, move.keys(10))
    assert.same({ "q" }, client:queues())
    assert.equal(1, errors("ASK"))
    move.finish()
  end)

  it("keeps a worker going on the other nodes while one is silent", function()
    local q = lab:connect(cluster.options):queue("q")
    assert(q:configure({ partitions = 90 }))
    local ids, silent = {}, elsewhere(slot_of("q"))
    for n = 1, 100 do
      ids[#ids + 1] = cluster:owner(q._partitions:of(tostring(n)).slot) ~= silent and n or nil
    end
    local worker = lab:worker([[note("job", job.id)]], { client = merged(cluster.options, { timeout = 1 }) })
    lab:await_stat("workers", 1, q)
    assert(process.kill(cluster.primaries[silent].pid, "STOP"))
    lab:defer(function()
      process.kill(cluster.primaries[silent].pid, "CONT")
    end)
    worker:await_lines()
    for _, id in ipairs(ids) do
      assert(q:enqueue("job", {}, { id = id }))
    end
    lab:await_notes("job", #ids, 20) -- a timeout for each of the node's 30 partitions would take longer
  end)

  it("gives `unavailable` while it is down, and its workers wait", function()
    local slot = slot_of("q")
    local q, owner = lab:connect(cluster.options):queue("q"), cluster.primaries[cluster:owner(slot)]
    local worker =
      lab:worker([[note("job", job.name)]], { client = merged(cluster.options, { timeout = 20 }), lease = 2 })
    lab:await_stat("workers", 1, q)
    local spare = ({ 5000, 10000, 16000 })[cluster:owner(slot)] -- one of the same node's
    must(owner, "CLUSTER", "DELSLOTS", spare)
    assert.matches("CLUSTERDOWN", worker:await_lines()[1])
    local hasty = lab:connect(merged(cluster.options, { timeout = 0.4 })):queue("q")
    Lab.eventually(function()
      local code, message = Lab.code(hasty:enqueue("refused"))
      return code == "unavailable" and message:find("CLUSTERDOWN"), message
    end)
    must(owner, "CLUSTER", "ADDSLOTS", spare)
    assert(q:enqueue("accepted"))
    assert.same({ "accepted" }, lab:await_notes("job"))
    assert.equal(2, #worker:await_lines(2))
  end)

  it("is told apart from a single server", function()
    local wrong = cluster.primaries[elsewhere(slot_of("q"))]
    assert.matches("use option 'cluster'", select(2, Lab.code(lab:connect({ url = wrong.url }):queue("q"):stats())))
    local single = lab:connect({ cluster = { servers.server(lab).address } })
    assert.matches("cluster support disabled", select(2, Lab.code(single:queue("q"):stats())))
  end)
end)

describe("a cluster with replicas", function()
  local lab = Lab.each(before_each, after_each, true)

  it("is followed through a failover and a crash, over TLS and under the documented ACL", function()
    local config = { ["cluster-node-timeout"] = 2000 }
    local cluster = Cluster.start(lab, { replicas = true, certs = certificates(lab), config = config })
    for _, node in ipairs(cluster.nodes) do
      grant(node, "Cluster", "`replicas")
    end
    local options = merged(cluster.options, { url = "rediss://jobq:s3cret@", replicas = 1 })
    local client = lab:connect(options)
    local q, home = client:queue("q"), cluster:owner("q")
    assert(client:queue("tour"):configure({ partitions = 6 }))
    tour(client, "tour")

    assert(q:enqueue("slow"))
    lab:worker([[note("job", job.name) await("gate")]], { client = options, lease = 10 })
    lab:await_notes("job")
    cluster:failover(home)
    assert(q:enqueue("confirmed"))
    assert.same({}, must(cluster.primaries[home], "ACL", "LOG"))
    cluster.primaries[home]:kill()
    assert.equal(1, assert(q:stats()).waiting) -- one call spans the failover
    lab:release("gate")
    assert.equal(0, lab:await_stat("done", 2, q).totals.retried)
    assert.same({ "slow", "confirmed" }, lab:notes("job"))
  end)
end)
