-- A Redis whose instructions are counted. The counts hardly depend on the machine's speed or load.
local Lab = require("spec.support.lab")
local testing = require("jobq.testing")

local callgrind = {}

local UNDER_CALLGRIND = [[
#!/bin/sh
exec valgrind --tool=callgrind --callgrind-out-file=/dev/null redis-server "$@"
]]

--- Starts the lab's server.
---@param lab table
function callgrind.start_server(lab)
  local command = Lab.write(lab:path(".sh"), UNDER_CALLGRIND)
  lab:shell("chmod +x " .. command)
  -- Redis's own timer is the only work that no client asks for, so it runs as seldom as it can.
  local server = testing.server({ command = command, config = { hz = 1 } })
  lab:defer(function()
    server:stop()
  end)
  lab:use(server)
end

---@param lab table
---@return number instructions that Redis's main thread has run so far
function callgrind.count(lab)
  local output = lab:shell("callgrind_control -e Ir " .. lab.server.pid)
  local digits = assert(output:match("Th 1%s+([%d,]+)"), output)
  return assert(tonumber((digits:gsub(",", ""))))
end

return callgrind
