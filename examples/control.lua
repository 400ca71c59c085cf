-- Acting on a queue: pause, cancel, retry_dead and purge.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local exports = client:queue("exports")
local worker = client:worker({ queues = { "exports" } })
worker:handle("export", function()
  return jobq.fatal("the disk is full")
end)

local ids = assert(exports:enqueue_many({ { "export", { n = 1 } }, { "export", { n = 2 } }, { "export", { n = 3 } } }))
exports:pause()
print(worker:run({ burst = true }) .. " ran while paused") --> 0 ran while paused
exports:cancel(ids[1])
exports:resume()
worker:run({ burst = true })

print(exports:retry_dead({ name = "export" }) .. " revived") --> 2 revived
print(exports:purge("waiting") .. " purged") --> 2 purged
server:stop()
