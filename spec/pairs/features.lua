-- What the generator combines. A feature joins by a row, which has a name and any of these fields:
--
--   options   of the requests, or a function of the world and the request's value that returns them
--   settings  of both queues
--   worker    `concurrency`, `batch` for a batch handler, and `raises` if that fails as a whole
--   trouble   what a handler does, once, with one of the values; with `always` it does that in every run
--   prepares  the requests go through q:prepare, and each line is sent twice
--   logs      each run adds a line to its job's log
--   shape     what the handler of a request does before its own work, such as steps and awaits
--   command   what an operator does between runs; `removes` says that jobs may go by it
--   begin     what is done before the first request
--   excludes  the name of a row that jobq refuses beside it
local jobq = require("jobq")

local LONG = 600
local MAX_REQUESTS = 20

local function id_by_value(_, value)
  return { id = value }
end

local function with_group(settings)
  return { settings = settings, options = { group = "g" } }
end

local function awaits(options, await_options)
  return function(world, job)
    local children = { world:child(job, "a", options), world:child(job, "b", options) }
    world:await(job, children, await_options)
  end
end

local function on_any_job(method, removes)
  local function command(world)
    local queue, id = world:any_job()
    world:say("%s %s: %s", method, world:short(id), select(3, queue[method](queue, id)) or "ok")
    world.touched[id] = world.touched[id] or {}
    world.touched[id][method] = true
  end
  return { command = command, removes = removes }
end

local function on_both_queues(method, argument, removes)
  local function command(world)
    for _, queue in ipairs(world.queues) do
      world:say("%s %s: %s", method, queue.name, tostring((assert(queue[method](queue, argument)))))
    end
  end
  return { command = command, removes = removes }
end

local function on_group(method, argument, removes)
  local function command(world)
    local group = world.q:group("g")
    world:say("%s group: %s", method, tostring((assert(group[method](group, argument)))))
  end
  return { command = command, removes = removes, options = { group = "g" } }
end

local function returns(result, always)
  local function trouble()
    return result
  end
  return { trouble = trouble, always = always }
end

local function crash(how)
  local function command(world)
    world:crash_worker(how)
  end
  return { command = command, crashes = true }
end

local rows = {}

local function add(name, row)
  row.name = name
  table.insert(rows, row)
end

add("id", { options = id_by_value })
add("one id", { options = { id = "x" } })
add("no marker", { options = { dedup = 0 } })
add("long marker", { options = { dedup = LONG } })
add("endless marker", { options = { dedup = math.huge } })
add("random id", { options = { dedup = false }, excludes = "debounce" })
add("unique_until", { options = { unique_until = "finished", dedup = 0 } })
add("replace", { options = { id = "x", replace = true } })
add("debounce", { options = { debounce = 30, debounce_max = 100 } })
add("delay", {
  options = function(world)
    return { delay = world.random:one_of({ 0, 30, LONG }) }
  end,
})
add("at", {
  options = function(world)
    return { at = world.began + world.random:one_of({ -30, 30, LONG }) }
  end,
})
add("expires", { options = { expires = 10 } })
add("deadline", { options = { deadline = 100 } })
add("one attempt", { options = { attempts = 1 } })
add("long backoff", { options = { backoff = LONG, backoff_max = 2 * LONG } })
add("backoff list", { options = { backoff = { 0, 30 } } })
add("keep", { options = { keep = LONG } })
add("meta", { options = { meta = { trace = "t" } } })
add("tags", {
  options = function(_, value)
    return { tags = { "all", value } }
  end,
})
add("log", { logs = true })
add("large", { args = { text = ("x"):rep(5000) } })
add("priority", {
  options = function(world)
    return { priority = world.random:pick(3) - 2 }
  end,
})
add("groups", {
  options = function(_, value)
    return { group = value == "a" and "g" or "h" }
  end,
})

add("prepared", { prepares = true })

add("rate", { settings = { rate = { 4, 60 } } })
add("concurrency", { settings = { concurrency = 3 } })
add("max_waiting", { settings = { max_waiting = 3 } })
add("max_dead", { settings = { max_dead = 3 } })
add("dead_ttl", { settings = { dead_ttl = 100 } })
add("partitions", { settings = { partitions = 3 }, excludes = "foreign" })
add("foreign", { settings = { foreign = "details", foreign_options = { keep = 60 } } })
add("ordered", with_group({ ordered = true }))
add("group_rate", with_group({ group_rate = { 1, 60 } }))
add("group_concurrency", with_group({ group_concurrency = 1 }))
add("group_max_waiting", with_group({ group_max_waiting = 2 }))
add("schedule", {
  begin = function(world)
    world:schedule(LONG)
  end,
})

add("concurrent worker", { worker = { concurrency = 4 } })
add("batch handler", { worker = { batch = true } })
add("batch that raises", { worker = { batch = true, raises = true } })

add("fails once", { trouble = error })
add("fails", { trouble = error, always = true })
add("fatal once", returns(jobq.fatal("no")))
add("fatal", returns(jobq.fatal("no"), true))
add("retry after", returns(jobq.retry("not yet", LONG)))
add("later", returns(jobq.later(LONG)))
add("throttle", returns(jobq.throttle(LONG)))
add("timeout", {
  always = true,
  troubled_options = { timeout = 0.02 },
  trouble = function()
    while true do
      jobq.sleep(0.005)
    end
  end,
})
add("request while it runs", {
  trouble = function(_, world, job)
    if #world.requests < MAX_REQUESTS then -- Each can lead to another.
      world:request(job.args.value).follows_last_attempt = job.attempt == job.attempts
    end
    return world.random:pick(2) == 1 and jobq.retry("not yet", 30) or nil
  end,
})
add("cancel while it runs", {
  removes = true,
  trouble = function(_, world, job)
    world.client:queue(job.queue):cancel(job.id)
  end,
})

add("step", {
  shape = function(world, job)
    world:step(job, "only")
  end,
})
add("a failure after each step", {
  shape = function(world, job)
    for n = 1, 4 do
      assert(not world:step(job, "step " .. n), "a passing fault")
    end
  end,
})
add("sleep", {
  shape = function(world, job)
    world:sleep(job, 5 * LONG)
  end,
})
add("a step with a policy", {
  shape = function(world, job)
    world:step_that_fails(job, 4, { attempts = 5, backoff = 30 })
  end,
})
add("receive", {
  shape = function(world, job)
    world:receive(job, { "go", job.args.value }, LONG)
  end,
  command = function(world)
    world:signal(world.random:one_of({ "go", "a", "b" }))
  end,
})
add("limiter", {
  excludes = "limiter in a step", -- A job cannot have its one slot twice.
  shape = function(world, job)
    world:acquire(job)
  end,
})
add("limiter in a step", {
  shape = function(world, job)
    job:step("limited", function()
      world:acquire(job)
    end)
  end,
})
add("undos", {
  shape = function(world, job)
    world:undo(job, 1, {})
    world:undo(job, 2, { queue = "kids" })
  end,
})
add("named children", {
  shape = function(world, job)
    world:await(job, { first = world:child(job, "a", { queue = "kids" }), second = world:child(job, "b", {}) })
  end,
})
add("children", { shape = awaits({ queue = "kids" }) })
add("children in its own queue", { shape = awaits({}) })
add("children in a group", { shape = awaits({ queue = "kids", group = "k" }) })
add("delayed children", { shape = awaits({ queue = "kids", delay = 30, expires = LONG }) })
add("partial children", { shape = awaits({ queue = "kids" }, { partial = true }) })
add("grandchildren", {
  shape = function(world, job)
    world:await(job, { world:child(job, "middle", { queue = "kids" }) })
  end,
})
add("a circle", {
  settings = { ordered = true },
  options = function(_, value)
    return { group = value == "a" and "g" or "h" }
  end,
  shape = function(world, job)
    world:await(job, { world:child(job, "a", { group = job.group == "g" and "h" or "g" }) })
  end,
})
add("many awaits", {
  shape = function(world, job)
    for _ = 1, job.args.value == "a" and 8 or 0 do
      world:await(job, { world:child(job, "a", { queue = "kids" }) })
    end
  end,
})

add("cancel", on_any_job("cancel", true))
add("retry", on_any_job("retry"))
add("promote", on_any_job("promote"))
add("delete", on_any_job("delete"))
add("forget", on_any_job("forget"))
add("cancel by tag", {
  removes = true,
  options = function(_, value)
    return { tags = { "all", value } }
  end,
  command = function(world)
    world:cancel_tagged(world.random:one_of({ "all", "a" }))
  end,
})
add("watch", {
  options = { keep = LONG },
  command = function(world)
    world:watch(world:any_job())
  end,
})
add("retry_dead", on_both_queues("retry_dead"))
add("promote_all", on_both_queues("promote_all"))
for _, state in ipairs({ "waiting", "delayed", "blocked", "dead" }) do
  add("purge " .. state, on_both_queues("purge", state, state ~= "dead"))
end
add("pause", on_both_queues("pause"))
add("resume", on_both_queues("resume"))
add("pause a group", on_group("pause"))
add("resume a group", on_group("resume"))
add("purge a group", on_group("purge", nil, true))
add("configure a group", on_group("configure", { concurrency = 1, weight = 2 }))
add("switch the order", {
  options = { group = "g" },
  command = function(world)
    world:configure({ ordered = not world.settings.ordered })
    world:say("ordered: %s", tostring(world.settings.ordered))
  end,
})
add("destroy", {
  removes = true,
  command = function(world)
    world:destroy(world.random:one_of(world.queues))
  end,
})
add("a worker without handlers", {
  command = function(world)
    world:say("unhandled: %d", assert(world:new_worker():handle("other", error):run({ burst = true, max_jobs = 2 })))
  end,
})
add("a worker is killed", crash([[require("jobq.process").kill(core.pid(), "KILL")]]))
add("a worker exits", crash("os.exit(1)"))
add("a full Redis", {
  command = function(world)
    world:say("Redis is full")
    world.lab:redis("CONFIG", "SET", "maxmemory", "1")
  end,
})

return rows
