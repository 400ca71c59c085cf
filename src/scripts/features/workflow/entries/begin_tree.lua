-- Stores the first await of a job that has no parent, unless Redis is full; see features/workflow/remember.lua.
local meta = require("store.meta")
local remember = require("features.workflow.remember")

---@param call jobq.script.Call
local function run(call, ...)
  if call.partition.shape then
    meta.touch(call) -- A full Redis refuses the call here.
  end
  return remember.run(call, ...)
end

return { mode = "add", run = run }
