-- Stores the assumed schema, with the first partition's settings and features. Returns 1.
local meta = require("store.meta")

---@param call jobq.script.Call
---@param settings string
---@param features string
local function run(call, settings, features)
  local is_new = call.partition.mismatch ~= nil
  meta.add_features(call, features)
  if is_new then -- Otherwise its own settings may be newer than the caller's.
    meta.replace_settings(call, settings)
  end
  return 1
end

return { mode = "change", opens = "unchecked", run = run }
