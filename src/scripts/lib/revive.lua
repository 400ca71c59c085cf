-- Gives a dead job a new set of attempts.
local clock = require("lib.clock")
local dead = require("lib.dead")
local header = require("lib.header")
local jobs = require("lib.jobs")
local marker = require("lib.marker")
local partition = require("lib.partition")
local running = require("lib.running")
local totals = require("lib.totals")
local waiting = require("lib.waiting")
local keys = partition.keys

---@param job jobq.script.Job
---@return boolean
local function has_arguments(job)
  for _, field in ipairs(redis.call("HKEYS", job.key)) do
    if jobs.is_argument(field) then
      return true
    end
  end
  return false
end

---@param id string
---@return "ok"|"not_found"|"conflict"
return function(id)
  local job = jobs.own(jobs.read(id, keys.dead_job .. id))
  if not job then
    dead.remove(id)
    return "not_found"
  elseif jobs.live(id) or running.holder(id) then
    return "conflict"
  end
  redis.call("ZREM", keys.dead, id)
  -- stylua: ignore
  jobs.set(job, {
    run_at = clock.now, failures = false, state = false, ended = false, error = false, traceback = false,
    progress = false, expires = false, deadline = false,
  })
  if job.raw and partition.foreign and has_arguments(job) then -- It died because `foreign` was not set yet.
    redis.call("HSET", job.key, "jobq:job", jobs.foreign_header())
    redis.call("HSET", keys.meta, "adopted", "1")
    job.raw = false
  end
  jobs.make_live(job)
  if partition.workflow_keys then
    require("lib.workflow").revive(job)
  end
  if job.header.dedup == header.FOREVER and job.stamp and not (job.header.replace or job.header.debounce) then
    marker.take(id, job.stamp, header.FOREVER) -- Its death removed the marker.
  end
  waiting.add({ job }, "back")
  totals.add("retried")
  return "ok"
end
