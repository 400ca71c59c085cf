-- The hand-written version of bench/floor/. See bench/cost.lua for the usage.
local Client = require("bench.floor.client")

local client = Client.new(tonumber(arg[2]:match("%d+$")))
io.stdout:setvbuf("line")

if arg[1] == "producer" then
  client:load()
  local count = 0
  for _ in io.lines() do
    count = count + 1
    client:enqueue("plain", count, count)
    print()
  end
else
  while true do
    client:await_wakeup()
    assert(client:sync("plain", 5, {})[1])
    client:sync("plain", 5, {})
    print()
  end
end
