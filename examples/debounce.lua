-- Which job runs, and when: replace, debounce, priority and expires.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local index = client:queue("index")

for version = 1, 3 do
  index:enqueue("update", { what = "page, version " .. version }, { id = "page", replace = true })
end
for keystroke = 1, 5 do
  index:enqueue(
    "update",
    { what = "draft, keystroke " .. keystroke },
    { id = "draft", debounce = 0.5, debounce_max = 5 }
  )
end
index:enqueue("update", { what = "takedown" }, { priority = 10 })
index:enqueue("update", { what = "a preview that nobody waits for" }, { delay = 0.2, expires = 0.1 })

local worker = client:worker({ queues = { "index" } })
worker:handle("update", function(args)
  print(args.what)
end)
worker:run({ max_jobs = 3 })
--> takedown
--> page, version 3
--> draft, keystroke 5
print(index:stats().totals.expired .. " expired") --> 1 expired
server:stop()
