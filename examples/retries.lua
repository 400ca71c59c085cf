-- Failures: retries, a dead job, and its revival.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
local mail = client:queue("mail", { attempts = 2, backoff = 0.05 })

local relay_is_up = false
local worker = client:worker({ queues = { "mail" } })
worker:handle("send", function(args)
  if not relay_is_up then
    return nil, "the relay is down"
  end
  print("sent to " .. args.to) --> sent to ops@example.com
end)

local id = assert(mail:enqueue("send", { to = "ops@example.com" }))
worker:run({ max_jobs = 2 })
print(mail:get(id).state .. ": " .. mail:get(id).error) --> dead: the relay is down

relay_is_up = true
mail:retry(id)
worker:run({ burst = true })
server:stop()
