local Lab = require("spec.support.lab")
local core = require("jobq.core")
local socket = require("socket")

describe("the delaying proxy", function()
  local lab = Lab.each(before_each, after_each)

  local function connect(proxy)
    local connection = assert(socket.connect("127.0.0.1", proxy.port))
    connection:settimeout(30)
    lab:defer(function()
      connection:close()
    end)
    return connection
  end

  it("delays the replies of many connections, and keeps each one's order", function()
    local proxy, connections, began = lab:delay(100), {}, core.now()
    for i = 1, 200 do
      connections[i] = connect(proxy)
    end
    for _ = 1, 5 do
      for i, connection in ipairs(connections) do
        assert(connection:send("INCR n" .. i .. "\r\n"))
      end
    end
    for _, connection in ipairs(connections) do
      for n = 1, 5 do
        assert.equal(":" .. n, connection:receive())
        assert.is_true(core.now() - began >= 0.098)
      end
    end
  end)

  it("delivers all that was sent before a hang-up", function()
    local value, connection = ("0123456789"):rep(500000), connect(lab:delay(10))
    lab:redis("SET", "large", value)
    assert(connection:send("GET large\r\nQUIT\r\n"))
    assert.is_true(connection:receive("*a") == "$5000000\r\n" .. value .. "\r\n+OK\r\n")
  end)
end)
