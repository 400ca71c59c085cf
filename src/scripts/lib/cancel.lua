-- Cancels every live copy of an id.
local finish = require("lib.finish")
local jobs = require("lib.jobs")
local running = require("lib.running")
local waiting = require("lib.waiting")

---@param id string
---@return number ended
return function(id)
  local job, ended = jobs.own(jobs.live(id)), 0
  if job and running.holder(id) then
    ended = finish.cancel_running(job)
  end
  ended = ended + finish.followups({ id })
  if job and not running.holder(id) then
    waiting.remove(job)
    ended = ended + finish.waiting({ id }, "cancelled")
  end
  return ended
end
