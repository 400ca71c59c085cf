-- Gives a dead job a new set of attempts.
local ending = require("shared.ending")
local header = require("shared.header")
local jobs = require("shared.jobs")
local line = require("shared.line")
local marker = require("shared.marker")
local q = require("shared.queue")
local keys = q.keys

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
  jobs.make_live(job)
  if job.header.dedup == header.FOREVER and job.stamp and not (job.header.replace or job.header.debounce) then
    marker.taker(job.stamp, header.FOREVER)(id) -- death removed it
  end
  line.add(job)
  q.count("retried")
  return "ok"
end
