-- Weighted queues, middleware and events.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
for n = 1, 100 do
  client:queue("paid"):enqueue("render", { n = n })
  client:queue("free"):enqueue("render", { n = n })
end

local worker = client:worker({ queues = { paid = 3, free = 1 } })
local started, done = { paid = 0, free = 0 }, 0
worker:use(function(job, run)
  started[job.queue] = started[job.queue] + 1
  return run()
end)
worker:on("done", function()
  done = done + 1
end)
worker:handle("render", function() end)
worker:run({ max_jobs = 100 })

print(("about three to one: %d paid, %d free"):format(started.paid, started.free))
print(done .. " done") --> 100 done
server:stop()
