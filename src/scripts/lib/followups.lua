-- A follow-up is a copy that was enqueued while its id was running. It becomes the live copy when that run has ended.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local keys = partition.keys

local followups = {}

---@param job jobq.script.Job
function followups.add(job)
  local time = jobs.ready_at(job) or clock.now
  redis.call("ZADD", keys.followups, clock.digits(time), job.id)
  if job.group then
    require("lib.groups.parked").add("followup", job, time)
  end
  partition.present.followups = true
end

---@param id string
---@return jobq.script.Job?
function followups.get(id)
  return redis.call("ZSCORE", keys.followups, id) and jobs.read(id, keys.followup .. id) or nil
end

--- Takes an id's follow-up out of the index.
---@param id string
---@return jobq.script.Job? job
---@return boolean lost whether there was one, and its details are gone
function followups.take(id)
  if not partition.present.followups or redis.call("ZREM", keys.followups, id) == 0 then
    return nil, false
  elseif partition.group_keys then
    require("lib.groups.parked").remove("followup", { id })
  end
  local job = jobs.own(jobs.read(id, keys.followup .. id))
  return job, not job
end

return followups
