-- Acts on an export's journal: "open", "renew", "close" or "remove". Returns 0 if it has been lost, and else 1.
local journal = require("features.export.journal")

---@param call jobq.script.Call
---@param action string
---@param name string
local function run(call, action, name)
  if action == "open" and call.partition.shape then
    journal.open(call, name)
  elseif action == "close" or action == "remove" then
    journal.update_names(call, name)
  end
  local exists = journal.renew(call, name)
  if action == "remove" then
    redis.call("UNLINK", journal.key(call, name))
  end
  return exists and 1 or 0
end

return { mode = "change", run = run }
