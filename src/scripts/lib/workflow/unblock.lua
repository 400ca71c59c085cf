-- Lets a parent go on whose children have all ended.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local keys = require("lib.partition").workflow_keys
local waiting = require("lib.waiting")

---@param id string
---@param token string of the memory of the copy that is meant
return function(id, token)
  if redis.call("HGET", keys.remembering, id) ~= token or redis.call("ZREM", keys.blocked, id) == 0 then
    return
  end
  local job = jobs.own(jobs.live(id))
  if job and job.memory == token then
    jobs.set(job, { run_at = clock.now })
    waiting.add({ job }, "back")
  else
    require("lib.finish").vanished({ id })
  end
end
