-- Takes queues through every feature, rare paths included, for specs that watch which commands and keys are used.
-- `address` is the URL of the lab's server, with the login to use.
local Lab = require("spec.support.lab")
local tour = require("spec.support.tour")

local function with_busy_worker(lab, address)
  local q = lab:connect({ url = address }):queue("busy", { backoff = 0, dedup = false, keep = 60 })
  local options = { client = { url = address, timeout = 20 }, queues = { "busy" }, lease = 0.5 }
  local body = [[note("start", job.id) await(job.id)]]
  local first = lab:worker(body, options)
  lab:await_stat("workers", 1, q)
  assert(q:enqueue("job", { n = 1 }, { id = "crash" }))
  lab:await_notes("start")
  first:kill()
  local second = lab:worker(body, options)
  lab:await_notes("start", 2)
  assert(q:enqueue("job", { n = 1 }, { id = "crash" }))
  assert(q:list("running"))
  assert(q:list("waiting"))
  assert(q:cancel("crash"))
  assert(q:enqueue("job", { n = 1 }, { id = "crash" }))
  lab:release("crash")
  assert(q:wait("crash", 30))

  assert(q:configure({ foreign = "details" }))
  lab:release("foreign")
  lab:redis("HSET", "jobq:{busy}:jobDetails:foreign", "n", "1")
  lab:redis("RPUSH", "jobq:{busy}:queue", "foreign", "no details")
  lab:await_stat("lost", 1, q)
  second:signal("TERM")
  second:wait()
  assert(q:enqueue("job", {}, { id = "native" }))
  lab:redis("HSET", "jobq:{busy}:jobDetails:unwanted", "n", "1")
  lab:redis("RPUSH", "jobq:{busy}:queue", "unwanted")
  assert(q:cancel("unwanted"))
  assert(q:purge("waiting"))
end

local function with_unusual_jobs(client)
  local q, worker = client:queue("unusual"), client:worker({ queues = { "unusual" } })
  assert(q:configure({ max_dead = 1 }))
  assert(q:enqueue("job", {}, { id = "late", expires = 0.001, keep = 60 }))
  assert(q:enqueue("job", {}, { id = "debounced", debounce = 600 }))
  assert(q:enqueue("job", { text = ("x"):rep(100000) }, { id = "large", attempts = 1 }))
  for _ = 1, 2 do
    assert(q:enqueue("job", { n = 1 }, { id = "repeated", attempts = 2, backoff = 0, replace = true }))
  end
  worker:handle("job", function(_, job)
    if job.id == "repeated" and job.attempt == 1 then
      assert(q:enqueue("job", { n = 1 }, { id = "repeated", attempts = 2, backoff = 0, replace = true }))
    end
    return nil, "no good"
  end)
  assert(worker:run({ burst = true }))
  assert(q:enqueue_many(Lab.numbered(200)))
  worker:handle("job", function() end)
  assert(worker:run({ burst = true }))
end

return function(lab, address)
  local client = lab:connect({ url = address })
  tour(client, "one")
  assert(client:queue("several"):configure({ partitions = 3 }))
  tour(client, "several")
  with_unusual_jobs(client)
  with_busy_worker(lab, address)
end
