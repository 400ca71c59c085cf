-- Returns the fields of `names` and their values.
local commands = require("store.commands")

---@param call jobq.script.Call
local function run(call)
  return commands.checked("HGETALL", call.keys.names)
end

return { mode = "read", run = run }
