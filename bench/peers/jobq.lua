-- jobq on its defaults. See bench/peers.lua for the usage.
local core = require("jobq.core")
local jobq = require("jobq")

local mode, count = arg[1], tonumber(arg[3])
local client = jobq.new({ url = "redis://127.0.0.1:" .. arg[2] })
local q, worker = client:queue("bench"), client:worker({ queues = { "bench" } })
local BULK = 1000

local modes = {}

function modes.single()
  for n = 1, count do
    assert(q:enqueue("job", { user = n, kind = "pdf", pages = 7 }))
  end
  return q:stats().waiting
end

function modes.bulk()
  for first = 0, count - 1, BULK do
    local jobs = {}
    for i = 1, BULK do
      jobs[i] = { "job", { user = first + i, kind = "pdf", pages = 7 } }
    end
    assert(q:enqueue_many(jobs))
  end
  return q:stats().waiting
end

function modes.drain()
  worker:handle("job", function() end):run({ burst = true })
  return q:stats().totals.done
end

function modes.ping()
  for n = 1, count do
    assert(q:enqueue("job", { user = n, kind = "pdf", sent = core.now() }))
    core.sleep(0.004)
  end
  return count
end

function modes.pong()
  local delays = {}
  worker:handle("job", function(args)
    delays[#delays + 1] = core.now() - args.sent
  end)
  worker:run({ max_jobs = count })
  print("delays " .. table.concat(delays, " "))
  return #delays
end

assert(q:stats())
local started = core.now()
print(("result %d %f"):format(modes[mode](), core.now() - started))
