-- A payment in steps: the mail fails once, and the card is still charged once.
local jobq = require("jobq")
local testing = require("jobq.testing")

local server = testing.server()
local client = jobq.new({ url = server.url, log = function() end })
local charges, mails = 0, 0

-- A real provider charges once for each key, even if the worker dies before the step is stored.
local function charge_card(order, idempotency_key)
  charges = charges + 1
  return { id = "ch_" .. order, key = idempotency_key }
end

local function send_receipt(charge)
  mails = mails + 1
  assert(mails > 1, "the mail server is down")
  print("receipt for " .. charge.id) --> receipt for ch_42
end

local worker = client:worker({ queues = { "orders" } })
worker:handle("pay", function(args, job)
  local charge = job:step("charge", function()
    return charge_card(args.order, job.idempotency_key)
  end)
  job:step("receipt", function()
    send_receipt(charge)
  end)
  job:sleep("a week", 7 * 86400)
  print("asking for a review of order " .. args.order) --> asking for a review of order 42
end)

assert(client:queue("orders"):enqueue("pay", { order = 42 }))
assert(testing.drain(worker)) -- This skips the backoff and the week.
print(("%d charge, %d tries to mail"):format(charges, mails)) --> 1 charge, 2 tries to mail
server:stop()
