-- Schedules. Register them at every start: workers enqueue the ticks, once each.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local chores = client:queue("chores")
chores:schedule("heartbeat", { every = 0.2, name = "ping" })
chores:schedule("invoices", { cron = "0 6 1 jan,jul *", name = "bill", args = { plan = "half-yearly" } })

local invoices = chores:schedules()[2]
print(invoices.key .. " at " .. os.date("!%H:%M UTC", math.floor(invoices.next_at))) --> invoices at 06:00 UTC

local worker = client:worker({ queues = { "chores" } })
worker:handle("*", function(_, job)
  print(job.id)
end)
print(worker:run({ max_jobs = 3 }) .. " ticks") --> 3 ticks
server:stop()
