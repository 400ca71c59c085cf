-- Makes a delayed copy due now. It stays in its sorted set, so it becomes ready in the way that any job does.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys
local wakeup = require("lib.wakeup")

---@param job jobq.script.Job?
---@return boolean promoted
return function(job)
  local key = job and job.key == keys.followup .. job.id and keys.followups or keys.delayed
  if not job or job.broken or (tonumber(redis.call("ZSCORE", key, job.id)) or 0) <= clock.now then
    return false
  end
  jobs.set(job, { run_at = clock.unique() - 1, promoted = clock.now })
  redis.call("ZADD", key, clock.digits(job.run_at), job.id)
  if job.group then
    require("lib.groups.parked").add(key == keys.delayed and "delayed" or "followup", job, job.run_at)
  end
  wakeup.due_at(clock.now)
  return true
end
