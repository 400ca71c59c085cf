-- Breaks each guarantee on purpose, behind the ledger's back, to show that the checker notices. `--plant` runs this in
-- place of a stage's faults.
local core = require("jobq.core")
local merged = require("spec.support.merged")
local servers = require("spec.support.servers")
local workloads = require("spec.chaos.workloads")

local PATIENCE = 60

--- Enqueues a job, and notes the answer as a producer does.
local function send(crew, queue, id, args, options)
  options = merged({ id = id, attempts = 1000, dedup = 0 }, options)
  local _, status = assert(crew.client:queue(queue):enqueue("job", merged({ id = id }, args), options))
  crew.note(status == "queued" and "accepted" or status, id, queue, options.group)
end

--- Waits for a line of the ledgers, and returns the worker that wrote it.
local function await(crew, word, id, except)
  local found
  assert(crew:await(PATIENCE, function()
    for _, worker in ipairs(crew.workers) do
      local has_line = crew.lab.read(worker.ledger):find((" %s %s "):format(word, id), 1, true)
      found = worker ~= except and has_line and worker or found
    end
    return found
  end))
  return found
end

local function await_done(crew, queue, id)
  assert(crew:await(PATIENCE, function()
    return not crew.client:queue(queue):get(id)
  end))
end

--- Stops the crew's workers for the length of an action, so that its jobs go to a worker that it has chosen.
local function without_workers(crew, action)
  for _, worker in ipairs(crew.workers) do
    crew:await_listed(worker)
    worker:signal("STOP")
  end
  action()
  for _, worker in ipairs(crew.workers) do
    worker:signal("CONT")
  end
end

--- Runs a burst of jobs in one group, while a queue lacks its settings. A concurrent worker starts them together,
--- whereas a batch handler might take them all and run them in turn.
local function without_settings(crew, workload, count)
  local queue, cleared = crew.client:queue(workload.queue), {}
  for name in pairs(workload.settings) do
    cleared[name] = false
  end
  assert(queue:pause() and queue:configure(cleared))
  for n = 1, count do
    send(crew, workload.queue, workload.queue .. n, { sleep = 0.1 }, { group = "g", priority = n })
  end
  without_workers(crew, function()
    local worker = crew:start_worker("concurrent")
    assert(queue:resume())
    await_done(crew, workload.queue, workload.queue .. 1)
    worker:drain()
  end)
end

--- Guarantee 4: a worker is killed whose lease is longer than the checker allows for a recovery.
local function kill_with_a_long_lease(crew)
  without_workers(crew, function()
    local victim = crew:start_worker("serial", 8 * crew.LEASE)
    table.insert(crew.workers, victim)
    send(crew, "mixed", "late", { sleep = 2 })
    await(crew, "start", "late")
    table.remove(crew.workers):kill()
    crew.note("fault", "kill", victim.name, core.now())
  end)
end

---@param crew chaos.Crew
return function(crew)
  local mixed, server = crew.client:queue("mixed"), crew.scene.primaries()[1]
  kill_with_a_long_lease(crew)

  send(crew, "mixed", "lost", {}, { delay = 3600 }) -- 1: a job vanishes
  assert(mixed:cancel("lost"))

  send(crew, "mixed", "stale") -- 2: two workers' trims of one job are accepted
  await(crew, "done", "stale")
  assert(mixed:enqueue("job", { id = "stale" }, { id = "stale" }))

  send(crew, "mixed", "unexplained", { sleep = 2 }) -- 3: a handler loses its lease
  local holder = await(crew, "start", "unexplained")
  holder:signal("STOP")
  await(crew, "start", "unexplained", holder)
  holder:signal("CONT")

  for _, workload in ipairs(workloads) do -- 5 and 9: limits and order do not hold
    if next(workload.settings) then
      without_settings(crew, workload, workload.settings.rate and 2 * workload.settings.rate[1] or 5)
    end
  end

  send(crew, "mixed", "doubled", {}, { dedup = 60 }) -- 6: a call that is sent again gets another status
  send(crew, "mixed", "doubled", {}, { dedup = 60 })

  assert(mixed:pause()) -- 7: a full Redis gives out no jobs
  send(crew, "mixed", "undrained")
  crew.scene.faults.full(crew, 0.5)
  assert(mixed:resume())

  servers.must(server, "HSET", "jobq:{mixed}:jobDetails:leaked", "n", 1) -- 8: a key outlives its job

  for _, workload in ipairs(workloads) do
    if workload.plant then
      workload.plant(crew)
    end
  end
end
