-- Removes a schedule. Returns "ok" or "not_found".
local commands = require("store.commands")
local wakeup = require("store.wakeup")

---@param call jobq.script.Call
---@param name string
local function run(call, name)
  local removed = commands.checked("ZREM", call.keys.ticks, name)
  redis.call("UNLINK", call.keys.schedule .. name)
  wakeup.set(call, true) -- A worker that registered it should see soon that it is gone.
  return removed == 1 and "ok" or "not_found"
end

return { mode = "change", receipt = true, run = run }
