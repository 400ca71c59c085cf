-- Returns what a partition is, whatever the client assumes: {its shape or nil, settings, 1 if it is frozen, features}.
local meta = require("store.meta")
local settings = require("jobq.protocol.settings")

---@param call jobq.script.Call
local function run(call)
  local text = settings.without_bookkeeping(meta.settings_text(call))
  return { call.partition.shape, text, meta.is_frozen(call) and 1 or 0, call.partition.feature_list }
end

return { mode = "read", opens = "unchecked", run = run }
