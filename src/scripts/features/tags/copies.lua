-- Finds the copies that the index of a tag names.
local dead = require("store.dead")
local followups = require("store.followups")
local index = require("features.tags.index")
local jobs = require("store.jobs")
local kept = require("store.kept")
local records = require("store.records")

local copies = {}

---@param call jobq.script.Call
---@param member string
---@return jobq.script.Job? copy
---@return string? state
function copies.find(call, member)
  local place, id, expires = index.parse(member)
  local function is_meant(job)
    return job and job.tags and index.place(job.stamp, id) == place
  end
  if expires then
    local record = expires > call.now and kept.read(call, id) or nil
    return is_meant(record) and record or nil, record and record.state
  end
  local job = jobs.live(call, id)
  if job and is_meant(job) then
    return job, records.live_state(call, job)
  end
  job = followups.get(call, id)
  if job and is_meant(job) then
    return job, records.waiting_state(call, job)
  end
  job = dead.get(call, id)
  return is_meant(job) and job or nil, "dead"
end

return copies
