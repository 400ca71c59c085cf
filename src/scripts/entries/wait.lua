-- For q:wait: asks that the end of a live job be announced on the stream `endings`.
-- Returns {"ended", record}, {"live", where to read the stream from, the enqueue time}, {"unkept"} or {"not_found"}.
local endings = require("store.endings")
local jobs = require("store.jobs")
local records = require("store.records")

---@param call jobq.script.Call
---@param id string
---@param stamp? string from the second call on, the enqueue time of the copy that is waited for
local function run(call, id, stamp)
  local job, state = records.ended(call, id)
  local has_ended = stamp and job and (tonumber(job.stamp) or 0) >= tonumber(stamp)
  if not has_ended then -- Otherwise later copies do not matter.
    job, state = records.newest_since(call, id, stamp)
  end
  if not (job and state) then
    return { "not_found" }
  elseif job.state or state == "dead" then
    return { "ended", records.without_log(call, job, state) }
  elseif job.header.keep <= 0 then
    return { "unkept" }
  end
  call:ignore_memory_limit()
  jobs.set(call, job, { watched = "1" })
  return { "live", endings.cursor(call), stamp or job.stamp or "0" }
end

return { mode = "change", may_only_read = true, run = run }
