-- Looks for an id on one partition of a queue in which the id does not tell the partition.
-- Returns the enqueue time of its newest copy, 0 if it has only a marker, or nil.
local records = require("store.records")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local job = records.newest(call, id)
  if job then
    return tonumber(job.stamp) or 1
  end
  return redis.call("EXISTS", call.keys.marker .. id) == 1 and 0
end

return { mode = "read", run = run }
