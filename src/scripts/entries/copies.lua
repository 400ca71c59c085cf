-- Returns {record, 1 if it was cancelled and still runs} for each copy of an id, the newest first.
local records = require("store.records")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local rows = {}
  for i, copy in ipairs(records.copies(call, id)) do
    rows[i] = { copy.record, copy.is_stopping and 1 or 0 }
  end
  return rows
end

return { mode = "read", run = run }
