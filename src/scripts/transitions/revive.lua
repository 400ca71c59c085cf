-- Gives a dead job a new set of attempts.
local dead = require("store.dead")
local jobs = require("store.jobs")
local marker = require("store.marker")
local move = require("transitions.move")
local options = require("jobq.protocol.options")
local remove = require("transitions.remove")
local running = require("store.running")

local revive = {}

---@param call jobq.script.Call
---@param id string
---@return "ok"|"not_found"|"conflict"
function revive.id(call, id)
  local job = jobs.own(dead.get(call, id))
  if not job then
    remove.dead(call, { id })
    return "not_found"
  elseif jobs.live(call, id) or running.holder(call, id) then
    return "conflict"
  end
  -- stylua: ignore
  jobs.set(call, job, {
    run_at = call.now, failures = false, state = false, ended = false, error = false, traceback = false,
    progress = false, expires = false, deadline = false, reason = false,
  })
  local header = job.header
  if header.dedup == options.FOREVER and job.stamp and not (header.replace or header.debounce) then
    marker.take(call, id, marker.value(job.stamp), marker.ENDLESS) -- Its death removed the marker.
  end
  move.copies(call, { job }, { from = "dead", to = "ready", total = "retried" })
  return "ok"
end

return revive
