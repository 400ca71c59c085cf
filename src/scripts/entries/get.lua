-- Returns the record of an id's newest copy, or nil.
local records = require("store.records")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local job, state = records.newest(call, id)
  return job and state and records.without_log(call, job, state) or false
end

return { mode = "read", run = run }
