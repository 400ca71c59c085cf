local Lab = require("spec.support.lab")

describe("the plain layout", function()
  local lab = Lab.each(before_each, after_each)

  before_each(function()
    lab.client = lab:connect({ layout = "plain" })
    lab.q = lab.client:queue("q")
  end)

  --- The recipe, which pushes even when its NX was refused.
  local function push(id, ...)
    lab:redis("SET", "job:" .. id, "v", "NX", "EX", 100)
    lab:redis("RPUSH", "q", id)
    return ... and lab:redis("HSET", "jobDetails:" .. id, ...)
  end

  local function plain_worker(body)
    return lab:worker('assert(job.name == "q") ' .. body, { client = { layout = "plain" } })
  end

  it("uses the recipe's keys, and keeps one id to one queue", function()
    assert(lab.q:enqueue("job", { user = 42 }, { id = "k" }))
    assert.same({ { "k" }, "42" }, { lab:redis("LRANGE", "q", 0, -1), lab:redis("HGET", "jobDetails:k", "user") })
    assert.is_true(lab:redis("TTL", "job:k") > 0)
    local other = lab.client:queue("other")
    assert.equal("conflict", (Lab.code(other:enqueue("job", {}, { id = "k" }))))
    assert.same({ "not_found", "not_found" }, { Lab.code(other:get("k")), (Lab.code(other:cancel("k"))) })
    assert.same({ "k" }, lab:drain())
    assert.same({}, lab:keys("jobDetails:*"))
  end)

  it("feeds an idle worker from redis-cli, with no signal but the RPUSH", function()
    plain_worker([[note("job", job.id, job.name, type(args.user), args.user)]])
    Lab.eventually(function()
      return lab:redis("CLIENT", "LIST"):find("cmd=blmove")
    end)
    local typed = [[printf 'SET job:k v NX EX 10\nRPUSH q k\nHSET jobDetails:k user 42\n' | redis-cli -p ]]
    lab:shell(typed .. lab.server.port)
    assert.same({ "k q string 42" }, lab:await_notes("job"))
    lab:await_stat("done", 1)
    assert.same({ {}, {} }, { lab:keys("jobDetails:*"), lab:keys("*adopted*") })
  end)

  it("runs the copies of a refused NX once, in order with jobq's own jobs", function()
    for _ = 1, 100 do
      push("a", "n", 1)
    end
    assert(lab.q:enqueue("job", {}, { id = "b" }))
    push("c", "n", 2)
    assert.same({ "waiting", { n = "2" }, "q" }, { lab.q:get("c").state, lab.q:get("c").args, lab.q:get("c").name })
    assert.same({ "a", "b", "c" }, lab:drain())
    push("a", "n", 1)
    assert.same({}, lab:drain())
    local totals = lab.q:stats().totals
    assert.same({ 3, 100, 0, {} }, { totals.queued, totals.duplicates, totals.lost, lab:keys("jobDetails:*") })
    lab:redis("DEL", "job:a")
    push("a", "n", 1)
    assert.same({ "a" }, lab:drain())
  end)

  it("waits a second for details that are on their way, and then counts the id as lost", function()
    push("late")
    push("never")
    push("first", "n", 1)
    local before = lab:now()
    local ran = lab:drain(function(_, job)
      Lab.eventually(function()
        return job.id ~= "first" or lab:redis("HSET", "jobDetails:late", "n", 2)
      end)
    end)
    assert.same({ "first", "late" }, ran)
    assert.equal(1, lab.q:stats().totals.lost)
    assert.is_true(lab:now() >= before + 1)
  end)

  it("runs a bare id with no arguments, but never a job of jobq's own whose details are gone", function()
    assert(lab.q:configure({ foreign = "bare" }))
    push("bare")
    assert(lab.q:enqueue("job", { n = 1 }, { id = "own", dedup = 0 }))
    lab:redis("DEL", "jobDetails:own")
    local got
    assert.same(
      { "bare" },
      lab:drain(function(args)
        got = args
      end)
    )
    assert.same({ {}, 1 }, { got, lab.q:stats().totals.lost })
  end)

  it("retries, buries and revives a foreign job like any other", function()
    push("k", "n", 1)
    lab:drain(error, { max_jobs = 1 })
    assert.same({ "delayed", 1 }, { lab.q:get("k").state, lab.q:get("k").attempt })
    lab:drain(require("jobq").fatal, { max_jobs = 1 })
    assert.same({ "dead", { n = "1" } }, { lab.q:get("k").state, lab.q:get("k").args })
    assert.is_true(lab.q:retry("k"))
    assert.same({ "k" }, lab:drain())
  end)

  it("loses no request that comes while its id is running", function()
    push("k", "v", 1)
    plain_worker([[note("start", args.v) await("go")]])
    plain_worker([[note("start", args.v) await("go")]])
    lab:await_notes("start")
    lab:redis("DEL", "job:k")
    push("k", "v", 2)
    Lab.eventually(function()
      return lab:redis("EXISTS", "jobq:{q}:followup:k") == 1
    end)
    assert.same({ "1" }, lab:notes("start"))
    lab:release("go")
    assert.same({ "1", "2" }, lab:await_notes("start", 2))
  end)

  it("does not run a bare job that was cancelled in a long list", function()
    assert(lab.q:configure({ foreign = "bare" }))
    push("first")
    push("k", "n", 1)
    lab:redis("EVAL", "for i = 1, 5000 do redis.call('RPUSH', 'q', i) end return 1", 0)
    assert.is_true(lab.q:cancel("k"))
    assert.same({ "first", "1" }, lab:drain(nil, { max_jobs = 2 }))
  end)

  it("bounds a batch of foreign jobs in bytes", function()
    for i = 1, 400 do
      push(i, "blob", ("x"):rep(i > 360 and 400 * 1024 or 1))
    end
    local most = 0
    lab:drain(function(args)
      local large = 0
      for _, id in ipairs(#args.blob > 1 and lab:redis("HKEYS", "jobq:{q}:running") or {}) do
        large = large + (tonumber(id) > 360 and 1 or 0)
      end
      most = math.max(most, large)
    end)
    assert.is_true(most >= 1 and most <= 12)
  end)

  it("cancels and purges foreign jobs", function()
    for _, id in ipairs({ "a", "a", "b", "c" }) do
      push(id, "n", 1)
    end
    assert.is_true(lab.q:cancel("a"))
    assert.equal(2, lab.q:purge("waiting"))
    assert.same({ {}, {} }, { lab:drain(), lab:keys("job[:D]*") })
  end)
end)

describe("the namespaced layout", function()
  local lab = Lab.each(before_each, after_each)

  it("runs foreign jobs only when it is configured to", function()
    for _, id in ipairs({ "before", "after" }) do
      lab:redis("RPUSH", "jobq:{q}:queue", id)
      lab:redis("HSET", "jobq:{q}:jobDetails:" .. id, "n", 1)
      assert.same(id == "after" and { id } or {}, lab:drain())
      assert(lab.q:configure({ foreign = "details" }))
    end
    assert.matches("configure 'foreign'", lab.q:get("before").error)
    assert.is_true(lab.q:retry("before"))
    assert.same({ "before" }, lab:drain())
  end)
end)
