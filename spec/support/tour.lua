-- Uses the whole API on an empty queue, and checks each answer. `between` is called before every step.
local jobq = require("jobq")

--- Leaves no job and no group. Four jobs are done, and none dies.
local function with_groups(q, worker, expect)
  local order, troubles = {}, { a1 = jobq.retry("no good", 600), b1 = jobq.throttle(0.01) }
  worker:handle("grouped", function(_, job)
    local trouble = troubles[job.id]
    order[#order + 1], troubles[job.id] = job.group == "a" and job.id or nil, nil
    return trouble
  end)
  local a, c = q:group("a"), q:group("{c:")
  expect(true, q:configure({ ordered = true, group_concurrency = 2, group_rate = { 1000, 1 }, group_max_waiting = 3 }))
  expect(true, a:configure({ weight = 2, rate = { 500, 1 } }))
  expect(true, c:pause())
  for _, id in ipairs({ "a1", "a2", "a3", "b1" }) do
    expect(id, q:enqueue("grouped", {}, { id = id, group = id:sub(1, 1) }))
  end
  expect("queue_full", select(3, q:enqueue("grouped", {}, { group = "a" })))
  expect("c1", q:enqueue("grouped", {}, { id = "c1", group = c.name, priority = 1 }))
  expect("c2", q:enqueue("grouped", {}, { id = "c2", group = c.name, delay = 600 }))
  expect("c3", q:enqueue("grouped", {}, { id = "c3", group = c.name }))
  expect("a", assert(q:groups())[1].name)
  expect(3, assert(q:stats()).groups)
  expect(3, #assert(c:list()))
  expect(2, assert(c:stats()).waiting)
  expect(c.name, assert(q:get("c1")).group)
  expect(true, q:cancel("c3"))
  expect(3, worker:run({ max_jobs = 3 }))
  expect(true, q:promote("a1"))
  expect(3, worker:run({ max_jobs = 3 }))
  expect("a1 a1 a2 a3", table.concat(order, " "))
  expect(2, c:purge())
  expect(true, c:resume())
  expect(true, a:configure({ weight = false, rate = false }))
  expect(0, assert(q:stats()).groups)
end

--- Leaves no job. A parent and its three children are done, after it and one of them have died once.
local function with_workflows(q, worker, expect)
  local steps, broken = 0, true
  worker:handle("parent", function(_, job)
    local base = job:step("base", function()
      steps = steps + 1
      return 10
    end)
    job:sleep("nap", 600)
    local children = {}
    for n = 1, 3 do
      children[n] = { "child", { n = base + n }, { attempts = 1 } }
    end
    return table.concat(job:await("children", children), " ")
  end)
  worker:handle("child", function(args)
    return args.n == 12 and broken and jobq.fatal("no good") or args.n
  end)
  local function run_until(id, state)
    for _ = 1, 100 do
      assert(worker:run({ burst = true, max_jobs = 1 }))
      if assert(q:get(id)).state == state then
        return state
      end
    end
  end
  for _, id in ipairs({ "cancelled", "parent" }) do
    expect(id, q:enqueue("parent", {}, { id = id }))
    expect("delayed", run_until(id, "delayed"))
    expect(true, q:promote(id))
    expect("blocked", run_until(id, "blocked"))
    expect(id, assert(q:list("blocked"))[1].id)
    expect(3, #assert(q:children(id)))
    expect(true, id == "parent" or q:cancel(id))
  end
  expect(3, assert(q:stats()).waiting)
  expect("dead", run_until("parent", "dead"))
  expect(1, assert(q:get("parent")).children.failed)
  broken = false
  expect(true, q:retry(assert(q:children("parent"))[2].id))
  expect("children", assert(q:explain("parent"))[1].reason)
  expect("done", run_until("parent", "done"))
  expect("11 12 13", assert(q:get("parent")).result)
  expect(2, steps)
end

--- Leaves no job. Two prepared jobs wait for signals. One is done, and so is the undo of the other.
local function with_signals(client, q, worker, expect)
  worker:handle("order", function(args, job)
    job:undo("refund", { "good", { n = 1 }, { keep = 60 } })
    job:log("charging")
    job:step("charge", os.time, { attempts = 5, timeout = 60 })
    return (job:receive("payment", { args.id, "other" }, { timeout = 600 }))
  end)
  local lines = {}
  for i, id in ipairs({ "paid", "unpaid" }) do
    lines[i] = assert(q:prepare("order", { id = id }, { id = id, tags = { q.name, "{}" .. id } }))
  end
  expect("queued queued", table.concat(select(2, assert(client:enqueue_prepared(lines))), " "))
  expect("duplicate duplicate", table.concat(select(2, assert(client:enqueue_prepared(lines))), " "))
  expect(2, worker:run({ max_jobs = 2 }))
  expect("signal", assert(q:explain("paid"))[1].reason)
  expect("sent", q:signal("paid", 42))
  expect("duplicate", q:signal("paid", 43))
  local changes = assert(q:watch("paid", 60))
  expect("waiting", changes().state)
  expect(2, #assert(client:tagged(q.name):list()))
  expect(1, client:tagged("{}unpaid"):cancel())
  expect(2, worker:run({ max_jobs = 2 }))
  expect(42, changes().result)
  expect(2, #assert(q:log("paid")))
  expect(42, q:checkpoint("paid", "payment"))
  expect("done", assert(q:get(assert(q:get("unpaid")).undos[1].id)).state)
end

--- Leaves no job. One waits for a limiter and is done, and one is cancelled while it waits.
local function with_limiters(client, q, worker, expect)
  local limiter = client:limiter("tour", { concurrency = 1, rate = { 100, 0.5 } })
  worker:handle("limited", function(_, job)
    job:acquire({ limiter, q.name })
  end)
  expect(true, limiter:throttle(600, q.name))
  for _, id in ipairs({ "granted", "withdrawn" }) do
    expect(id, q:enqueue("limited", {}, { id = id }))
  end
  expect(2, worker:run({ max_jobs = 2 }))
  expect("limiter", assert(q:explain("granted"))[1].reason)
  expect(true, q:cancel("withdrawn"))
  expect(1, assert(limiter:stats(q.name)).waiting)
  expect(true, limiter:throttle(0, q.name))
  expect(1, worker:run({ max_jobs = 1 }))
  expect(0, assert(limiter:stats(q.name)).held)
end

return function(client, name, between)
  local q, ran = client:queue(name, { keep = 60, dedup = 60 }), {}
  local function expect(wanted, found, message)
    assert(wanted == found, ("expected %s, got %s (%s)"):format(tostring(wanted), tostring(found), tostring(message)))
    if between then
      between()
    end
  end
  local worker = client:worker({ queues = { name } })
  worker:handle("good", function(args, job)
    assert(job:progress(0.5))
    ran[job.id] = (ran[job.id] or 0) + 1
    return args.n
  end)
  worker:handle("bad", function()
    return nil, "no good"
  end)
  local function many(job_name, count, options)
    local jobs = {}
    for i = 1, count do
      jobs[i] = { job_name, { n = i }, options }
    end
    local ids, statuses = assert(q:enqueue_many(jobs))
    return ids, table.concat(statuses)
  end
  local function listed(state)
    local count, seen, cursor = 0, {}, nil
    repeat
      local records
      records, cursor = assert(q:list(state, { cursor = cursor, limit = 7 }))
      for _, record in ipairs(records) do
        count, seen[record.id] = count + (seen[record.id] and 1000 or 1), true
      end
    until not cursor
    return count
  end

  expect(true, q:configure({ rate = { 100000, 1 }, concurrency = 1000, max_waiting = 10000, max_dead = 1000 }))
  local ids, statuses = many("good", 40)
  expect(("queued"):rep(40), statuses)
  expect(("duplicate"):rep(40), select(2, many("good", 40)))
  expect("duplicate", select(2, q:enqueue("good", { n = 7 })))
  expect(7, assert(q:get(ids[7])).args.n)
  expect(40, listed("waiting"))
  expect("timeout", select(3, q:wait(ids[7], 0.02)))
  expect(true, q:cancel(ids[1]))
  expect(true, q:pause())
  expect(0, worker:run({ burst = true }))
  expect(true, q:resume())
  expect("urgent", q:enqueue("good", { n = 1 }, { id = "urgent", priority = 5, expires = 600 }))
  expect("replaced", select(2, q:enqueue("good", { n = 2 }, { id = "urgent", replace = true })))
  expect(40, worker:run({ burst = true }))
  expect(2, assert(q:wait("urgent", 10)).result)
  expect(40, listed("done"))
  expect(true, q:forget(ids[2]))
  expect(q:id("good", { n = 2 }, { delay = 600 }), q:enqueue("good", { n = 2 }, { delay = 600 }))
  expect("scheduled", assert(q:explain(q:id("good", { n = 2 }, { delay = 600 })))[1].reason)
  expect(1, listed("delayed"))
  expect(1, q:purge("delayed"))
  expect("later", q:enqueue("idle", {}, { id = "later", delay = 600, meta = { trace = "t" } }))
  expect(true, q:promote("later"))
  expect(0, q:promote_all())
  expect("t", assert(q:get_many({ "none", "later" }))[2].meta.trace)
  expect(true, q:cancel("later"))
  expect(true, q:delete("later"))

  local bad = many("bad", 20, { attempts = 1 })
  expect(20, worker:run({ burst = true }))
  expect(20, listed("dead"))
  expect(true, q:retry(bad[1]))
  expect(19, q:retry_dead())
  expect(true, q:configure({ rate = false, concurrency = false, max_waiting = false }))
  expect(20, worker:run({ burst = true }))
  expect(20, q:purge("dead"))
  many("idle", 30)
  expect(30, q:purge("waiting"))

  expect(true, q:schedule("tick", { every = 0.05, name = "good", args = { n = 1 } }))
  expect("tick", assert(q:schedules())[1].key)
  expect(1, worker:run({ max_jobs = 1 }))
  expect(true, q:unschedule("tick"))
  assert(q:purge("waiting")) -- One more tick may have come.
  with_groups(q, worker, expect)
  with_workflows(q, worker, expect)
  with_signals(client, q, worker, expect)
  with_limiters(client, q, worker, expect)
  for id, runs in pairs(ran) do
    assert(runs == 1, id .. " ran more than once")
  end
  local stats = assert(q:stats())
  expect("52 42 0 0", table.concat({ stats.totals.done, stats.totals.died, stats.totals.lost, stats.running }, " "))
  expect(true, (" " .. table.concat(assert(client:queues()), " ") .. " "):find(" " .. name .. " ", 1, true) ~= nil)
  expect("table", type((client:workers())))
end
