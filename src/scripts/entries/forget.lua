-- Removes an id's marker. Returns 1 if it had one, and else 0.
local marker = require("store.marker")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  return marker.remove(call, id) and 1 or 0
end

return { mode = "change", run = run }
