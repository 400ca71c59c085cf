-- Removes a closed partition that the queue no longer has. Returns 1.
local fixed_keys = require("store.fixed_keys")

---@param call jobq.script.Call
local function run(call)
  fixed_keys.remove(call)
  return 1
end

return { mode = "change", opens = "unchecked", run = run }
