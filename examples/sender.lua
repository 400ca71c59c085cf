-- A webhook sender that has 50 requests open at once in one process. It needs cqueues.
local cqueues = require("cqueues")
local jobq = require("jobq")
local socket = require("cqueues.socket")

local server = require("jobq.testing").server()
local client = jobq.new({ url = server.url })
for event = 1, 200 do
  assert(client:queue("hooks"):enqueue("deliver", { body = '{"event": ' .. event .. "}" }, { timeout = 10 }))
end

-- The customer's endpoint, which takes 200 ms to answer.
local listener = assert(socket.listen("127.0.0.1", 0):listen())
local port = select(3, listener:localname())
local function serve()
  for connection in listener:clients() do
    cqueues.running():wrap(function()
      connection:read("*a")
      cqueues.sleep(0.2)
      connection:write("HTTP/1.0 204 No Content\n\n")
      connection:close()
    end)
  end
end

local worker = client:worker({ queues = { "hooks" }, concurrency = 50 })
worker:handle("deliver", function(args)
  local connection = socket.connect("127.0.0.1", port) -- Each call on it yields to the other handlers.
  connection:write(("POST /hook HTTP/1.0\nContent-Length: %d\n\n%s"):format(#args.body, args.body))
  connection:flush()
  connection:shutdown("w")
  local answer = connection:read("*l") or "nothing"
  connection:close()
  if not answer:find("^HTTP/1%.%d 2") then
    return nil, "the endpoint answered " .. answer
  end
end)

-- A worker that is run inside a controller shares it, here with the endpoint.
local controller, finished = cqueues.new(), false
controller:wrap(serve)
controller:wrap(function()
  assert(worker:run({ burst = true }))
  finished = true
end)
while not finished do
  assert(controller:step())
end
print(client:queue("hooks"):stats().totals.done .. " delivered") --> 200 delivered
server:stop()
