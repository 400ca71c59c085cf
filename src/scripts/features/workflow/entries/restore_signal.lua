-- Stores a signal of `jobq import` for what is left of its time. Returns 1.
local key_types = require("store.key_types")
local meta = require("store.meta")
local signals = require("features.workflow.signals")

---@param call jobq.script.Call
---@param name string
---@param value string
---@param at string
---@param ends string
local function run(call, name, value, at, ends)
  key_types.check(call)
  meta.touch(call)
  if ends + 0 > call.now then
    signals.send(call, { name = name, value = value, at = at + 0 }, ends + 0)
  end
  return 1
end

return { mode = "add", opens = "existing", run = run }
