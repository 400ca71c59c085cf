-- A worker inside nginx, for handlers that wait. This one tells a customer's endpoint about an order.
-- luacheck: globals ngx
local jobq = require("jobq")

local worker = jobq.new():worker({ queues = { "notices" }, concurrency = 100, grace = 10 })

-- A real endpoint would be on the customer's host. This one is a location of the example's own nginx.
worker:handle("notify", function(args)
  local connection = ngx.socket.tcp()
  assert(connection:connect("127.0.0.1", args.port))
  assert(connection:send(("POST /notices/%s HTTP/1.0\r\nContent-Length: 0\r\n\r\n"):format(args.report)))
  local answer = assert(connection:receive("*l"))
  connection:close()
  if not answer:find("^HTTP/1%.%d 2") then
    return nil, "the endpoint answered " .. answer
  end
end)

return worker
