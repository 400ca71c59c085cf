-- Webhooks for many customers: each one's in order, at a polite rate, and none held up by another's.
local jobq = require("jobq")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url, log = function() end })
local hooks = client:queue("hooks", { attempts = 10, backoff = 0.1 })
assert(hooks:configure({ ordered = true, group_rate = { 10, 1 } }))

for event = 1, 3 do
  for _, customer in ipairs({ "acme", "globex", "initech" }) do
    assert(hooks:enqueue("deliver", { event = event }, { group = customer }))
  end
end

-- This stands in for an HTTP client. Two of the endpoints refuse their first request.
local received, first_answers = { acme = {}, globex = {}, initech = {} }, { acme = 503, globex = 429 }
local function post(customer, event)
  jobq.sleep(0.02)
  local status = first_answers[customer] or 200
  first_answers[customer] = nil
  table.insert(received[customer], event .. ":" .. status)
  return status
end

local worker = client:worker({ queues = { "hooks" }, concurrency = 100 })
worker:handle("deliver", function(args, job)
  local status = post(job.group, args.event)
  if status == 429 then
    return jobq.throttle(0.2) -- This customer's hooks wait, and no attempt is used.
  elseif status ~= 200 then
    return nil, "the endpoint answered " .. status
  end
end)
assert(require("jobq.testing").drain(worker)) -- In production this is worker:run().

print("acme " .. table.concat(received.acme, " ")) --> acme 1:503 1:200 2:200 3:200
print("globex " .. table.concat(received.globex, " ")) --> globex 1:429 1:200 2:200 3:200
print("initech " .. table.concat(received.initech, " ")) --> initech 1:200 2:200 3:200
server:stop()
