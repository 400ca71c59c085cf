-- Gives a dead job a new set of attempts.
local ending = require("lib.ending")
local header = require("lib.header")
local jobs = require("lib.jobs")
local line = require("lib.line")
local marker = require("lib.marker")
local q = require("lib.queue")
local keys = q.keys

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
  local job = jobs.own(jobs.read(id, keys.corpse .. id))
  if not job then
    ending.remove_dead(id)
    return "not_found"
  elseif jobs.live(id) or redis.call("HEXISTS", keys.running, id) == 1 then
    return "conflict"
  end
  redis.call("ZREM", keys.dead, id)
  -- stylua: ignore
  jobs.set(job, {
    run_at = q.now, failures = false, state = false, ended = false, error = false, traceback = false,
    progress = false, expires = false,
  })
  if job.raw and q.foreign and has_arguments(job) then -- it died because `foreign` was not set yet
    redis.call("HSET", job.key, "jobq:job", header.foreign(q.name))
    redis.call("HSET", keys.meta, "adopted", "1")
    job.raw = false
  end
  jobs.make_live(job)
  if job.header.dedup == header.FOREVER and job.stamp and not (job.header.replace or job.header.debounce) then
    marker.take(id, job.stamp, header.FOREVER) -- death removed it
  end
  line.add(job)
  q.count("retried")
  return "ok"
end
