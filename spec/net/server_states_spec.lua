-- A server that is up, and will not work.
local Lab = require("spec.support.lab")
local blocking = require("jobq.runtime.blocking")
local core = require("jobq.core")
local process = require("jobq.process")

local function follow_nobody(lab)
  local silent = assert(require("socket").bind("127.0.0.1", 0))
  lab:defer(function()
    silent:close()
  end)
  lab:redis("REPLICAOF", "127.0.0.1", (select(2, silent:getsockname())))
  return function()
    lab:redis("REPLICAOF", "NO", "ONE")
  end
end

-- Each puts the server in a state, and returns the function that ends it.
local STATES = {
  READONLY = follow_nobody,
  MASTERDOWN = function(lab)
    lab:redis("CONFIG", "SET", "replica-serve-stale-data", "no")
    return follow_nobody(lab)
  end,
  NOREPLICAS = function(lab)
    lab:redis("CONFIG", "SET", "min-replicas-to-write", 1)
    return function()
      lab:redis("CONFIG", "SET", "min-replicas-to-write", 0)
    end
  end,
  BUSY = function(lab)
    lab:redis("CONFIG", "SET", "lua-time-limit", 10)
    local hog = assert(blocking.open(lab.server.socket, nil, core.now() + 10))
    assert(hog:send(core.command({ "EVAL", "while true do end", 0 }), core.now() + 10))
    return function()
      lab:redis("SCRIPT", "KILL")
      hog:close()
    end
  end,
  LOADING = function(lab)
    lab:redis("EVAL", "for i = 1, 5000 do redis.call('SET', i, redis.sha1hex(i):rep(30)) end return 1", 0)
    lab:redis("CONFIG", "SET", "rdbcompression", "no")
    lab:redis("CONFIG", "SET", "loading-process-events-interval-bytes", 1024)
    lab:redis("CONFIG", "SET", "key-load-delay", 10000)
    local loader = assert(blocking.open(lab.server.socket, nil, core.now() + 10))
    assert(loader:send(core.command({ "DEBUG", "RELOAD" }), core.now() + 10))
    return function()
      lab:redis("CONFIG", "SET", "key-load-delay", 0)
      loader:close()
    end
  end,
}

local NOT_ON_6_2 = {
  NOREPLICAS = "does not apply min-replicas-to-write to scripts",
  LOADING = "cannot be made to answer often during a small load",
}

describe("a server that answers", function()
  local lab = Lab.each(before_each, after_each, true)

  local function count_logged(worker, text)
    local count = 0
    for line in worker:output():gmatch("[^\n]+") do
      count = count + (line:find(text, 1, true) and 1 or 0)
    end
    return count
  end

  for _, state in ipairs({ "READONLY", "MASTERDOWN", "NOREPLICAS", "BUSY", "LOADING" }) do
    it(state .. " makes producers try until their deadline, and workers until it is over", function()
      local old = lab:shell("${JOBQ_REDIS_SERVER:-redis-server} --version"):find("v=6")
      if old and NOT_ON_6_2[state] then
        return pending("Redis 6.2 " .. NOT_ON_6_2[state])
      end
      lab:use(lab:start_server(old and {} or { "enable-debug-command local" }))
      assert(lab.q:configure({ partitions = 3 }))
      local worker = lab:worker([[note("job", job.name)]], { client = { timeout = 20 }, lease = 2 })
      lab:await_stat("workers", 1)
      local hasty = lab:connect({ timeout = 0.4 }):queue("q")
      local recover = STATES[state](lab)
      Lab.eventually(function()
        return (select(2, Lab.ask(lab.server, "DEL", "probe")) or ""):find(state == "MASTERDOWN" and "" or state)
      end)

      Lab.eventually(function() -- a busy machine can turn a refusal into a timeout
        local began = core.now()
        local code, message = Lab.code(hasty:enqueue("refused"))
        assert.is_true(core.now() - began > 0.3)
        return code == "unavailable" and message:find(state), message
      end)
      local patient = lab:lua([[
        local q = jobq.new({ url = URL, timeout = 30 }):queue("q")
        note("sending", "")
        note("status", select(2, q:enqueue("patient")))
      ]])
      lab:await_notes("sending")
      Lab.eventually(function()
        return count_logged(worker, state) > 0, worker:output()
      end)
      assert(not hasty:enqueue("refused")) -- while the worker tries some more
      assert.is_falsy(patient:ended())

      recover()
      assert.same({ "queued" }, lab:await_notes("status"))
      assert.same({ "patient" }, lab:await_notes("job"))
      Lab.eventually(function()
        return count_logged(worker, "answering again") > 0
      end)
      assert.same({ 1, 1 }, { count_logged(worker, state), count_logged(worker, "answering again") })
    end)
  end

  it("that it has too many clients is `unavailable`", function()
    lab:use(lab:start_server())
    assert(lab.q:stats())
    lab:redis("CONFIG", "SET", "maxclients", 1)
    Lab.eventually(function()
      local code, message = Lab.code(lab:connect({ timeout = 0.3 }):queue("q"):enqueue("job"))
      assert.equal("unavailable", code)
      return message:find("max number of clients"), message
    end)
  end)

  it("that it evicts keys is warned about, once", function()
    lab:use(lab:start_server({ ["maxmemory-policy"] = "allkeys-lru" }))
    assert(lab.q:configure({ partitions = 3 }))
    lab:drain()
    assert.equal(1, select(2, lab:logged():gsub("warn: [^\n]*allkeys%-lru, and can evict jobs", "")))
  end)
end)

describe("silence", function()
  local lab = Lab.each(before_each, after_each)

  it("on a pooled connection costs a producer half its timeout, and no more", function()
    local proxy = lab:proxy()
    local q = lab:connect({ url = proxy.url, timeout = 2 }):queue("q")
    assert(q:enqueue("first"))
    proxy.order("silence")
    assert.equal("queued", select(2, q:enqueue("second")))
    assert.equal(2, lab.q:stats().waiting)
  end)

  it("of the server is `unknown` once the job is sent, and `unavailable` before", function()
    local q = lab:connect({ timeout = 0.4 }):queue("q")
    Lab.eventually(function()
      return q:enqueue("first")
    end)
    assert(process.kill(lab.server.pid, "STOP"))
    local _, _, code, id = q:enqueue("sent")
    assert.same({ "unknown", q:id("sent") }, { code, id })
    assert.equal("unavailable", (Lab.code(q:enqueue("unsent"))))
    assert(process.kill(lab.server.pid, "CONT"))
    lab:await_stat("waiting", 2)
    assert.equal("not_found", (Lab.code(lab.q:get(q:id("unsent")))))
  end)

  it("does not stop a worker", function()
    local proxy = lab:proxy()
    lab:worker([[note("job", job.name)]], { client = { url = proxy.url, timeout = 0.5 } })
    lab:await_stat("workers", 1)
    proxy.order("silence")
    assert(lab.q:enqueue("after"))
    assert.same({ "after" }, lab:await_notes("job"))
  end)
end)
