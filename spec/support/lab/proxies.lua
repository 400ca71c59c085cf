-- The methods of a Lab that put a proxy in front of a port, by default that of the lab's server.
-- Each proxy has `url`, `port` and `process`.
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")

local Lab = {}

local function start(lab, program, upstream_port, argument)
  local process = lab:spawn({ "lua5.4", program, tostring(upstream_port or lab.server.port), argument })
  local port = tonumber((eventually(function()
    return process:output():match("^port (%d+)\n"), process:output()
  end)))
  return { process = process, port = port, url = "redis://127.0.0.1:" .. port }
end

--- A proxy that adds `milliseconds` to every round trip.
function Lab:delay(milliseconds, port)
  return start(self, "spec/support/delay_proxy.lua", port, tostring(milliseconds))
end

--- A proxy that imposes a limit of hosted services: see hosted_proxy.lua.
function Lab:hosted(rule)
  return start(self, "spec/support/hosted_proxy.lua", nil, rule)
end

--- A proxy that breaks connections to order: see fault_proxy.lua. It also has `order(line)` and `cuts()`.
function Lab:proxy(port)
  local orders, given = files.write(self:path(".orders"), ""), 0
  local proxy = start(self, "spec/support/fault_proxy.lua", port, orders)
  local function said(pattern)
    return select(2, proxy.process:output():gsub(pattern, ""))
  end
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
