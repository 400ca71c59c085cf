-- Schedules that belong to the app. The worker registers them when it starts, and each tick is enqueued once.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local worker = client:worker({ queues = { "chores" } })
worker:schedule("chores", "heartbeat", { every = 0.2, name = "ping" })
worker:schedule("chores", "invoices", { cron = "0 6 1 jan,jul *", name = "bill", args = { plan = "half-yearly" } })
worker:handle("*", function(_, job)
  print(job.id)
end)
print(worker:run({ max_jobs = 3 }) .. " ticks") --> 3 ticks

local invoices = client:queue("chores"):schedules()[2]
print(invoices.key .. " at " .. os.date("!%H:%M UTC", math.floor(invoices.next_at))) --> invoices at 06:00 UTC
server:stop()
