-- Limits that bind every producer and worker of a queue.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local calls = client:queue("calls")
calls:configure({ rate = { n = 2, per = 60 }, concurrency = 1, max_waiting = 3 })

for n = 1, 4 do
  local _, status, code = calls:enqueue("call", { n = n })
  print(n .. " " .. (code or status))
end
--> 3 queued
--> 4 queue_full

local worker = client:worker({ queues = { "calls" } })
worker:handle("call", function() end)
print(worker:run({ burst = true }) .. " ran in this minute") --> 2 ran in this minute
server:stop()
