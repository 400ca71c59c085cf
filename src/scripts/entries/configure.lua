-- Changes settings. Returns 1.
local meta = require("store.meta")
local remove = require("transitions.remove")
local wakeup = require("store.wakeup")

---@param call jobq.script.Call
---@param changes string words "name=value" to set, and "name=" to clear
local function run(call, changes)
  meta.change_settings(call, changes)
  call:need_features_of(call.settings)
  remove.outdated(call)
  call:notify("configured", changes)
  wakeup.due_at(call, 0)
  wakeup.set(call, true)
  return 1
end

return { mode = "change", opens = "existing", run = run }
