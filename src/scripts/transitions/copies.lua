-- What a request does about the copies that its id has already. docs/guarantees.md has the table.
local blocked = require("store.blocked")
local cancel = require("transitions.cancel")
local followups = require("store.followups")
local jobs = require("store.jobs")
local letters = require("jobq.protocol.letters")
local move = require("transitions.move")
local replace = require("transitions.replace")
local running = require("store.running")

local copies = {}

local STATUS = letters.STATUS

--- Tells whether a request may share its id with a copy.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
function copies.is_alike(call, copy, request)
  return copy.header.name == request.header.name and not (copy.elsewhere or call:ask("differs", copy, request))
end

--- Tells whether a copy's `expires` or `deadline` comes before it could be fetched.
---@param call jobq.script.Call
---@param copy jobq.script.Job?
---@return boolean
local function can_never_run(call, copy)
  local limit = copy and not copy.elsewhere and math.min(copy.expires or math.huge, copy.deadline or math.huge)
  return copy and limit and limit <= math.max(call.now, copy.run_at or 0) or false
end

--- Reads an id's live copy and its follow-up. One that can no longer run expires here, so that it swallows no request.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job? job
---@return jobq.script.Job? followup
---@return any is_running
function copies.find(call, id)
  local job, is_running = jobs.live(call, id), running.holder(call, id)
  local followup = (job or is_running) and followups.get(call, id) or nil
  if can_never_run(call, followup) then
    move.copies(call, { followup }, { from = "followup", to = "expired" })
    followup = nil
  end
  -- A blocked job is left to a worker, which also takes the word to its children.
  if not is_running and can_never_run(call, job) and not blocked.has(call, id) then
    cancel.expire(call, { id })
    return copies.find(call, id)
  end
  return job, followup, is_running
end

--- Decides on a request whose id may have a live copy.
---@param call jobq.script.Call
---@param request jobq.script.Request
---@return string? status nil if it is a new job
---@return any has_begun whether that has to follow a run
function copies.meet(call, request)
  local id, options = request.id, request.header
  local job, followup, is_running = copies.find(call, id)
  if job and job.broken or followup and followup.broken then
    return STATUS.wrong_type
  end
  if is_running and running.is_cancelled(call, id) then
    job = nil
  end
  if job and not copies.is_alike(call, job, request) or followup and not copies.is_alike(call, followup, request) then
    return STATUS.conflict
  end
  local has_begun = is_running or job and call:ask("has_begun", job)
  local copy = followup or not has_begun and job
  local is_outdated = not is_running and can_never_run(call, job)
  if copy and (options.replace or options.debounce) then
    replace.copy(call, copy, request)
    return STATUS.replaced
  elseif copy or job and (options.unique_until or job.header.unique_until) and not is_outdated then
    return STATUS.duplicate
  end
  return nil, has_begun
end

return copies
