-- Does what entries/signal.lua does on a full Redis too. That drains only if its jobs get the signals that they await.
local signals = require("features.workflow.signals")

---@param call jobq.script.Call
local function run(call, ...)
  call:refuse_if_frozen()
  return signals.send_now(call, { ... })
end

return { mode = "change", opens = "existing", receipt = true, run = run }
