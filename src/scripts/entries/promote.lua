-- Makes the delayed copies of ids due now. Returns the number promoted.
-- For one id that has no delayed copy, it returns the state of its newest copy or "not_found".
local followups = require("store.followups")
local jobs = require("store.jobs")
local records = require("store.records")
local wake = require("transitions.wake")

---@param call jobq.script.Call
---@param ... string ids
local function run(call, ...)
  local ids, count = { ... }, 0
  for _, id in ipairs(ids) do
    if wake.promote(call, followups.get(call, id)) or wake.promote(call, jobs.live(call, id)) then
      count = count + 1
    end
  end
  if count > 0 or ids[2] then
    return count
  end
  return select(2, records.newest(call, ids[1])) or "not_found"
end

return { mode = "change", receipt = true, run = run }
