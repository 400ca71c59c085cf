-- Sends a signal, unless Redis is full. Returns "sent", "duplicate", or "posted" if it has left a message.
local key_types = require("store.key_types")
local signals = require("features.workflow.signals")

---@param call jobq.script.Call
---@param name string
local function check(call, name, ...)
  key_types.check(call)
  signals.times(call, name)
  return { name, ... }
end

return { mode = "add", opens = "existing", receipt = true, check = check, run = signals.send_now }
