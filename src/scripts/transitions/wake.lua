-- Ends waits: for a time, for a run of the same id, or for whatever has blocked a job.
local blocked = require("store.blocked")
local delayed = require("store.delayed")
local followups = require("store.followups")
local jobs = require("store.jobs")
local listing = require("store.listing")
local move = require("transitions.move")
local ready = require("store.ready")

local wake = {}

--- Makes an id's follow-up, if it has one, the live copy. The caller moves it on from the state "taken".
---@param call jobq.script.Call
---@param id string whose live copy has ended
---@return jobq.script.Job?
function wake.take_followup(call, id)
  if not followups.time_of(call, id) then
    return nil
  end
  local job = jobs.own(followups.read(call, id))
  move.jobs(call, { from = "followup", to = job and "taken" or "lost", ids = { id }, jobs = { job } })
  listing.note_moved(call, { job })
  return job
end

--- Lets the follow-ups of ids go on, whose live copies have ended.
---@param call jobq.script.Call
---@param ids string[]
function wake.followups(call, ids)
  if call.optional.followups then
    local found = {}
    for _, id in ipairs(ids) do
      found[#found + 1] = wake.take_followup(call, id)
    end
    move.to_waiting(call, found, "taken")
  end
end

--- Lets go of all that ids hold, whose hashes are gone.
---@param call jobq.script.Call
---@param batch table a jobq.script.Move without `to`
function wake.after_loss(call, batch)
  batch.to = "lost"
  move.jobs(call, batch)
  local free = {}
  for _, id in ipairs(call.optional.followups and batch.ids or {}) do
    if not jobs.live(call, id) then -- It may have been enqueued again since.
      free[#free + 1] = id
    end
  end
  wake.followups(call, free)
end

--- Makes the first of the delayed jobs ready.
---@param call jobq.script.Call
---@param ids string[] theirs
function wake.due(call, ids)
  delayed.remove_first(call, #ids)
  if not listing.is_open(call) and ready.are_ids_enough(call, ids) then
    move.jobs(call, { from = "delayed", to = "ready", ids = ids, is_popped = true })
    return
  end
  local found, gone = {}, {}
  for _, id in ipairs(ids) do
    local job = jobs.own(jobs.live(call, id))
    if job then
      found[#found + 1] = job
    else
      gone[#gone + 1] = id
    end
  end
  wake.after_loss(call, { from = "delayed", ids = gone, is_popped = true })
  listing.note_moved(call, found)
  move.copies(call, found, { from = "delayed", to = "ready", is_popped = true })
end

--- Makes a delayed copy due now. It stays in its sorted set, so it becomes ready in the way that any job does.
---@param call jobq.script.Call
---@param job jobq.script.Job?
---@return boolean promoted
function wake.promote(call, job)
  if not job or job.broken then
    return false
  end
  local is_followup = followups.is_followup(call, job)
  local time = (is_followup and followups or delayed).time_of(call, job.id)
  if (time or 0) <= call.now then
    return false
  end
  local state = is_followup and "followup" or "delayed"
  jobs.set(call, job, { run_at = call:unique_time() - 1, promoted = call.now, timed = call.now })
  move.copies(call, { job }, { from = state, to = state })
  return true
end

--- Lets blocked jobs go on, in their order. They have had their turn, so they go to the front.
---@param call jobq.script.Call
---@param list jobq.script.Job[]
function wake.blocked(call, list)
  for _, job in ipairs(list) do
    jobs.set(call, job, { run_at = call.now })
  end
  move.copies(call, list, { from = "blocked", to = "ready", place = "front" })
end

--- Lets an id go on, if it is blocked.
---@param call jobq.script.Call
---@param id string
---@param is_meant fun(job: jobq.script.Job): boolean whether the live copy is the one that was blocked
function wake.unblock(call, id, is_meant)
  if not blocked.has(call, id) then
    return
  end
  local job = jobs.own(jobs.live(call, id))
  if job and is_meant(job) then
    wake.blocked(call, { job })
  else
    wake.after_loss(call, { from = "blocked", ids = { id } })
  end
end

return wake
