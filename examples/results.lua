-- Progress, and waiting for a result.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local reports = client:queue("reports", { keep = 60 })

local id = assert(reports:enqueue("render", { pages = 3 }))
print(select(3, reports:wait(id, 0.1))) --> timeout

-- This is usually another process, while the first one is in `wait`.
local worker = client:worker({ queues = { "reports" } })
worker:handle("render", function(args, job)
  for page = 1, args.pages do
    job:progress(page)
  end
  return { url = "/reports/" .. job.id }
end)
worker:run({ burst = true })

local job = assert(reports:wait(id, 10))
print(job.state .. " after page " .. job.progress) --> done after page 3
server:stop()
