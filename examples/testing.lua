-- Testing a handler without Redis.
local jobq = require("jobq")
local testing = require("jobq.testing")

local worker = jobq.new():worker({ queues = { "math" } }) -- no connection is made
worker:handle("divide", function(args)
  return args.by == 0 and jobq.fatal("division by zero") or math.floor(args.n / args.by)
end)

print(testing.call(worker, "divide", { n = 6, by = 3 })) --> 2
local _, message, code = testing.call(worker, "divide", { n = 6, by = 0 })
print(code .. ": " .. message) --> fatal: division by zero
