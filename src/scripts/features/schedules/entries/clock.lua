-- Returns {Redis's time, the earliest tick of a schedule or nil}.
local commands = require("store.commands")

---@param call jobq.script.Call
local function run(call)
  return { call.now, commands.first_score(call.keys.ticks) }
end

return { mode = "read", run = run }
