-- Revives an id's dead copy. Returns "ok", "not_found", "conflict", "undone", or what revive.pass_on gives.
local revive = require("transitions.revive")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local result = revive.id(call, id)
  return type(result) == "table" and revive.pass_on(call, { result }) or result
end

return { mode = "change", receipt = true, run = run }
