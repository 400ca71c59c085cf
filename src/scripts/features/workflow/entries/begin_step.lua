-- Notes that a run is about to take a step with options of its own, which have to govern a crash in it too.
-- Returns {"ok"} or {"stale"}.
local remarks = require("transitions.remarks")

---@param call jobq.script.Call
---@param packed string the holder's fields of a jobq.RememberRequest, in MessagePack
---@param step string
local function run(call, packed, step)
  if not remarks.set_step(call, cmsgpack.unpack(packed), step) then
    return { "stale" }
  end
  call:add_feature("steps")
  return { "ok" }
end

return { mode = "change", run = run }
