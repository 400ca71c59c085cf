-- Uses the whole API on an empty queue, and checks each answer. `between` is called before every step.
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
  expect(ids[2], q:enqueue("good", { n = 2 }, { delay = 600 }))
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
  for id, runs in pairs(ran) do
    assert(runs == 1, id .. " ran more than once")
  end
  local stats = assert(q:stats())
  expect("41 40 0 0", table.concat({ stats.totals.done, stats.totals.died, stats.totals.lost, stats.running }, " "))
  expect(true, (" " .. table.concat(assert(client:queues()), " ") .. " "):find(" " .. name .. " ", 1, true) ~= nil)
  expect("table", type((client:workers())))
end
