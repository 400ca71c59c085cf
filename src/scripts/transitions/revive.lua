-- Gives a dead job a new set of attempts. A job that has a guardian, as a feature's hook says, needs its consent first.
local dead = require("store.dead")
local jobs = require("store.jobs")
local move = require("transitions.move")
local remove = require("transitions.remove")
local running = require("store.running")

local revive = {}

--- What a guardian has agreed to. Its feature says what that holds.
---@class jobq.script.Consent

--- What a client needs to get the consent for a job: its id, when it died, and its guardian.
---@alias jobq.script.Petition {[1]: string, [2]: number, [3]: string}

--- Finds an id's dead copy, or else says why it cannot be revived.
---@param call jobq.script.Call
---@param id string
---@param consent? jobq.script.Consent
---@return jobq.script.Job? job
---@return "not_found"|"conflict"|"undone"|jobq.script.Petition|nil refusal
function revive.find(call, id, consent)
  local job = jobs.own(dead.get(call, id))
  if not job then
    remove.dead(call, { id }, dead.time_of(call, id) and "discarded" or nil)
    return nil, "not_found"
  elseif call:ask("forbids_retry", job) then
    return nil, "undone"
  elseif jobs.live(call, id) or running.holder(call, id) then
    return nil, "conflict"
  end
  local guardian = not consent and call:ask("guardian", job)
  if guardian then
    return nil, { id, dead.time_of(call, id) or 0, guardian }
  end
  job.consent = consent
  return job
end

---@param call jobq.script.Call
---@param job jobq.script.Job from revive.find
---@param reason? string why it is blocked; without one it becomes ready
function revive.job(call, job, reason)
  -- stylua: ignore
  jobs.set(call, job, {
    run_at = call.now, failures = false, state = false, ended = false, error = false, traceback = false,
    progress = false, expires = false, deadline = false, suspects = false, reason = reason or false,
    failed_step = false,
  })
  move.copies(call, { job }, { from = "dead", to = reason and "blocked" or "ready", total = "retried" })
end

---@param call jobq.script.Call
---@param id string
---@param consent? jobq.script.Consent
---@return "ok"|"not_found"|"conflict"|"undone"|jobq.script.Petition|nil
function revive.id(call, id, consent)
  local job, refusal = revive.find(call, id, consent)
  if not job then
    return refusal
  end
  revive.job(call, job)
  return "ok"
end

--- Returns what a client needs for the petitions of one call: {this partition's address, its time, the petitions}.
---@param call jobq.script.Call
---@param petitions jobq.script.Petition[]
---@return table|false
function revive.pass_on(call, petitions)
  return petitions[1] and { call:address(), call.stamp, petitions } or false
end

return revive
