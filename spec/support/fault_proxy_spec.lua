local Lab = require("spec.support.lab")
local socket = require("socket")

describe("the fault proxy", function()
  local lab = Lab.each(before_each, after_each)

  it("keeps an order to cut a reply when the client hangs up before that reply", function()
    local proxy = lab:proxy()
    local function send(command)
      local connection = assert(socket.connect("127.0.0.1", proxy.port))
      connection:settimeout(30)
      assert(connection:send(command .. "\r\n"))
      return connection
    end
    local function await_blocked(count)
      Lab.eventually(function()
        return lab:redis("INFO", "clients"):find("blocked_clients:" .. count)
      end)
    end
    proxy.order("drop marked")
    local impatient = send("BLPOP marked 0")
    await_blocked(1)
    impatient:close()
    await_blocked(0)
    assert.is_nil((send("ECHO marked"):receive()))
    assert.equal(1, proxy.cuts())
  end)
end)
