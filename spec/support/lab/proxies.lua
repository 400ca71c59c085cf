-- The methods of a Lab that put a proxy in front of a server's port.
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")

local Lab = {}

--- A proxy that breaks connections to order: see fault_proxy.lua. It has `url`, `port`, `order(line)` and `cuts()`.
function Lab:proxy(port)
  local orders = files.write(self:path(".orders"), "")
  local process = self:spawn({ "lua5.4", "spec/support/fault_proxy.lua", tostring(port or self.server.port), orders })
  local function said(pattern)
    return select(2, process:output():gsub(pattern, ""))
  end
  local proxy, given = { process = process }, 0
  proxy.port = tonumber(eventually(function()
    return process:output():match("^port (%d+)\n")
  end))
  proxy.url = "redis://127.0.0.1:" .. proxy.port
  function proxy.order(line)
    local file = assert(io.open(orders, "a"))
    file:write(line, "\n")
    file:close()
    given = given + 1
    eventually(function()
      return said("ordered\n") == given
    end)
  end
  function proxy.cuts()
    return said("cut\n")
  end
  return proxy
end

return Lab
