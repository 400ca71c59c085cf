-- What q:get and q:list return for a copy: {id, state, the fields of its hash, worker}.
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local q = require("lib.queue")
local keys = q.keys

local records = {}

---@param job jobq.script.Job
---@return string
function records.waiting_state(job)
  return job.run_at and job.run_at > q.now and "delayed" or "waiting"
end

---@param job jobq.script.Job
---@param state string
---@return table
function records.of(job, state)
  local holder = state == "running" and redis.call("HGET", keys.running, job.id)
  local fields = job.broken and {} or redis.call("HGETALL", job.key)
  if job.raw and q.foreign and not job.broken and not job.stamp then
    fields[#fields + 1], fields[#fields + 2] = "jobq:job", require("lib.header").foreign(q.name)
  end
  return { job.id, state, fields, holder and (lease.parse_holder(holder)) }
end

--- The copy that ended last, of those that left a record.
---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.ended(id)
  local dead, finished = jobs.read(id, keys.corpse .. id), jobs.read(id, keys.finished .. id)
  if finished and finished.state then -- death removes it, so it is the later one
    return finished, finished.state
  end
  return dead, dead and "dead"
end

---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.newest(id)
  local followup, job = jobs.followup(id), jobs.live(id)
  if followup then
    return followup, records.waiting_state(followup)
  elseif job and not job.elsewhere and redis.call("SISMEMBER", keys.cancelling, id) == 0 then
    return job, redis.call("HEXISTS", keys.running, id) == 1 and "running" or records.waiting_state(job)
  end
  return records.ended(id)
end

return records
