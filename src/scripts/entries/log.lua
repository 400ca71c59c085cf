-- Returns {the log of an id's live copy, or else of its record; that copy's state; its enqueue time}, or "not_found".
local jobs = require("store.jobs")
local records = require("store.records")
local running = require("store.running")

---@param call jobq.script.Call
---@param id string
---@param stamp? string the enqueue time of the copy that is meant, even if a later one is live
local function run(call, id, stamp)
  local live, job, state = jobs.live(call, id), records.ended(call, id)
  if live and running.is_cancelled(call, id) then -- Its last lines go to the record that the cancel has left.
    job, state = job and job.stamp == live.stamp and job or live, "running"
  elseif live and not live.elsewhere and not (job and stamp and job.stamp == stamp) then
    job, state = live, records.live_state(call, live)
  end
  if not job or stamp and job.ended and (tonumber(job.stamp) or 0) < stamp + 0 then
    return "not_found"
  end
  return { not job.broken and redis.call("HGET", job.key, "jobq:log") or "", state, job.stamp or "0" }
end

return { mode = "read", run = run }
