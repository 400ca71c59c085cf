-- Makes those of some ids due now that are still in backoff, and returns how many.
local jobs = require("store.jobs")
local wake = require("transitions.wake")

---@param call jobq.script.Call
---@param ... string ids
local function run(call, ...)
  local count = 0
  for _, id in ipairs({ ... }) do
    local job = jobs.live(call, id)
    if job and redis.pcall("HGET", job.key, "jobq:reason") == "backoff" and wake.promote(call, job) then
      count = count + 1
    end
  end
  return count
end

return { mode = "change", receipt = true, run = run }
