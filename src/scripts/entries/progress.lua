-- Stores a running job's progress. Returns 1, or 0 if the job is no longer that claim's.
local jobs = require("store.jobs")
local lease = require("store.lease")

---@param call jobq.script.Call
---@param id string
---@param worker string
---@param claim string its number
---@param value string
local function run(call, id, worker, claim, value)
  local job = lease.holds(call, id, worker, claim + 0) and jobs.live(call, id)
  if not job then
    return 0
  end
  jobs.set(call, job, { progress = value })
  call:notify("progressed", id)
  return 1
end

return { mode = "change", run = run }
