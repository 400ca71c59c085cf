-- Makes an id's delayed copy due now. Returns 1, or else the state of its newest copy or "not_found".
local followups = require("store.followups")
local jobs = require("store.jobs")
local records = require("store.records")
local wake = require("transitions.wake")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  if wake.promote(call, followups.get(call, id)) or wake.promote(call, jobs.live(call, id)) then
    return 1
  end
  return select(2, records.newest(call, id)) or "not_found"
end

return { mode = "change", receipt = true, run = run }
