-- Cancels every live copy of an id. Returns "ok" or a feature's word in its place, or else "not_found".
local cancel = require("transitions.cancel")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  if cancel.id(call, id) == 0 then
    return "not_found"
  end
  return call:ask("success") or "ok"
end

return { mode = "change", receipt = true, run = run }
