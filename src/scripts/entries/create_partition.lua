-- Stores the assumed schema, if the partition has none. Returns 1.
local meta = require("store.meta")

---@param call jobq.script.Call
---@param is_forced string "1" to do so on a full Redis too
local function run(call, is_forced)
  if not call.partition.shape then
    if is_forced == "1" then
      call:ignore_memory_limit()
    end
    meta.add_features(call, "")
  end
  return 1
end

return { mode = "add", opens = "unchecked", run = run }
