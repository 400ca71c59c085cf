-- What q:get and q:list return for a copy: {id, state, the fields of its hash, worker, its memory}.
local clock = require("lib.clock")
local followups = require("lib.followups")
local jobs = require("lib.jobs")
local lease = require("lib.lease")
local partition = require("lib.partition")
local running = require("lib.running")
local keys = partition.keys

local records = {}

--- A client that cannot receive large replies asks for "short" pages, and then for one "brief" record.
records.size = KEYS[3] and KEYS[3]:match("%l+$")

---@param job jobq.script.Job
---@return string
function records.waiting_state(job)
  if job.memory and require("lib.waiting").is_blocked(job) then
    return "blocked"
  end
  return job.run_at and job.run_at > clock.now and "delayed" or "waiting"
end

---@param job jobq.script.Job
---@param state string
---@return table
function records.of(job, state)
  local holder = state == "running" and running.holder(job.id)
  local fields = job.broken and {}
    or records.size == "brief" and require("lib.brief")(job.key)
    or redis.call("HGETALL", job.key)
  if job.raw and partition.foreign and not job.broken and not job.stamp then
    fields[#fields + 1], fields[#fields + 2] = "jobq:job", jobs.foreign_header()
  end
  local memory = job.memory and require("lib.workflow").summary(job)
  return { job.id, state, fields, holder and (lease.parse_holder(holder)) or false, memory }
end

--- Returns the copy that ended last, of those that left a record.
---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.ended(id)
  local dead, finished = jobs.read(id, keys.dead_job .. id), jobs.read(id, keys.finished .. id)
  if finished and finished.state then -- A death removes this record, so it is the later of the two.
    return finished, finished.state
  end
  return dead, dead and "dead"
end

---@param id string
---@return jobq.script.Job? copy
---@return string? state
function records.newest(id)
  local followup, job = followups.get(id), jobs.live(id)
  if followup then
    return followup, records.waiting_state(followup)
  elseif job and not job.elsewhere and not running.is_cancelled(id) then
    return job, running.holder(id) and "running" or records.waiting_state(job)
  end
  return records.ended(id)
end

return records
