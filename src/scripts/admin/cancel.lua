-- Cancels every live copy of an id. ARGV: schema, token, the receipt's life, id. Returns "ok" or "not_found".
local finish = require("lib.finish")
local jobs = require("lib.jobs")
local running = require("lib.running")
local waiting = require("lib.waiting")

return require("lib.once")(function()
  local id = ARGV[4]
  local job, ended = jobs.own(jobs.live(id)), 0
  if job and running.holder(id) then
    ended = finish.cancel_running(job)
  end
  ended = ended + finish.followups({ id })
  if job and not running.holder(id) then
    waiting.remove(job)
    ended = ended + finish.waiting({ id }, "cancelled")
  end
  return ended > 0 and "ok" or "not_found"
end)
