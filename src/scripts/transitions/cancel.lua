-- Ends live jobs that will not run, as cancelled or as expired.
local followups = require("store.followups")
local jobs = require("store.jobs")
local move = require("transitions.move")
local notes = require("store.notes")
local running = require("store.running")
local waiting = require("store.waiting")
local wake = require("transitions.wake")

local cancel = {}

--- Ends the jobs of ids that are in the state "taken". An id that is running, or whose hash is gone, was a leftover.
---@param call jobq.script.Call
---@param ids string[]
---@param state "expired"|"cancelled"
---@return number ended
function cancel.taken(call, ids, state)
  local found, gone, seen = {}, {}, {}
  for _, id in ipairs(ids) do
    if not (seen[id] or running.holder(call, id)) then
      local job = jobs.own(jobs.live(call, id))
      table.insert(job and found or gone, job or id)
    end
    seen[id] = true
  end
  local batch = { from = "taken", to = state }
  move.copies(call, found, batch)
  wake.followups(call, batch.ids)
  wake.after_loss(call, { from = "taken", ids = gone, total = false })
  return #found
end

--- Ends the waiting jobs of ids that are past their `expires` or `deadline`.
---@param call jobq.script.Call
---@param ids string[]
function cancel.expire(call, ids)
  for _, id in ipairs(ids) do
    local job = not running.holder(call, id) and jobs.own(jobs.live(call, id))
    if job then
      move.copies(call, { job }, { from = waiting.state_of(call, job), to = "taken" })
    end
  end
  notes.remove(call, ids)
  cancel.taken(call, ids, "expired")
end

---@param call jobq.script.Call
---@param ids string[]
---@return number ended
function cancel.followups(call, ids)
  local ended = 0
  for _, id in ipairs(ids) do
    local job = jobs.own(followups.get(call, id))
    if job then
      move.copies(call, { job }, { from = "followup", to = "cancelled" })
      ended = ended + 1
    elseif followups.time_of(call, id) then
      move.jobs(call, { from = "followup", to = "lost", ids = { id }, total = false })
    end
  end
  return ended
end

--- A running job ends at once. Its id stays in `running` until its worker reports, so that no other run overlaps it.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return number ended
local function cancel_running(call, job)
  if not running.ask_to_stop(call, job.id) then
    return 0
  end
  -- The worker may be about to read the details, so a copy becomes the record. Ending it removes the copy's key.
  redis.call("COPY", job.key, call.keys.absent, "REPLACE")
  job.key = call.keys.absent
  job.has_run = true
  jobs.set(call, job, { failures = not job.broken and job.failures + 1 or nil }) -- Its record counts this run.
  move.copies(call, { job }, { from = "taken", to = "cancelled" })
  return 1
end

--- Cancels one copy: an id's live one, or its follow-up.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return number ended
function cancel.copy(call, job)
  if followups.is_followup(call, job) then
    return cancel.followups(call, { job.id })
  elseif running.holder(call, job.id) then
    return cancel_running(call, job)
  end
  move.copies(call, { job }, { from = waiting.state_of(call, job), to = "cancelled" })
  wake.followups(call, { job.id })
  return 1
end

--- Cancels every live copy of an id.
---@param call jobq.script.Call
---@param id string
---@return number ended
function cancel.id(call, id)
  local job = jobs.own(jobs.live(call, id))
  if job and running.holder(call, id) then -- The follow-up is newer, so its record has to be the one that stays.
    return cancel.copy(call, job) + cancel.followups(call, { id })
  end
  return cancel.followups(call, { id }) + (job and cancel.copy(call, job) or 0)
end

return cancel
