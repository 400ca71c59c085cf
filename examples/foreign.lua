-- A producer that knows only the recipe's three commands.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url, layout = "plain" })

os.execute(([[
redis-cli -p %d >/dev/null <<END
SET job:r42 v NX EX 10
RPUSH reports r42
HSET jobDetails:r42 user 42
END]]):format(server.port))

local worker = client:worker({ queues = { "reports" } })
worker:handle("reports", function(args, job) -- a foreign job's name is its queue's
  print(job.id .. " for user " .. args.user) --> r42 for user 42
end)
worker:run({ burst = true })
server:stop()
