-- Asks a parent to wait again for dead children that are about to be retried. One that has died of them is revived.
--
-- Returns {"ok", the round}; {"ask", what revive.pass_on gives} if the parent is a dead child itself; {"running"} if it
-- is about to die of them, so that the call has to be made again; or {a reason to leave the children dead}.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local dead = require("store.dead")
local jobs = require("store.jobs")
local protocol = require("jobq.protocol.workflow")
local revive = require("transitions.revive")
local running = require("store.running")
local workflow_keys = require("features.workflow.keys")

---@class jobq.script.Reopening
---@field await jobq.script.Await
---@field positions string[]
---@field since string
---@field consent? jobq.script.Consent

---@param call jobq.script.Call
---@param request jobq.script.Reopening
---@return table reply
local function reopen_live(call, request)
  local await = request.await
  local state, id = await.state, await.held.id
  if state.round <= await.held.revivals then -- It has been retried itself, and will ask for these children anyway.
    return { "ok", state.round }
  elseif state.rest then
    return { "parent_must_retry" }
  elseif protocol.is_over(state) and running.holder(call, id) then
    return { "running" }
  end
  awaits.reopen(call, await, request.positions, request.since)
  local job = blocked.has(call, id) and jobs.live(call, id)
  if job then
    awaits.seal(call, await, job)
  else
    awaits.save(call, await)
  end
  return { "ok", state.round }
end

---@param call jobq.script.Call
---@param request jobq.script.Reopening
---@return table reply
local function reopen_dead(call, request)
  local await = request.await
  local state, held = await.state, await.held
  local record = dead.get(call, held.id)
  if not (record and record.checkpoints == held.token) then
    return { "parent_ended" }
  elseif not (state.sealed and protocol.is_over(state)) or state.rest or state.round <= held.revivals then
    return { "parent_must_retry" }
  end
  local job, refusal = revive.find(call, held.id, request.consent)
  if type(refusal) == "table" then
    return { "ask", revive.pass_on(call, { refusal }) }
  elseif not job then
    return { "parent_ended" }
  end
  awaits.reopen(call, await, request.positions, request.since)
  revive.job(call, job, "children")
  awaits.seal(call, await, job)
  return { "ok", state.round }
end

---@param call jobq.script.Call
---@param name string the family's
---@param since string the time of the children's partition
---@param consent string the round in which the parent's own parent waits for it, or ""
---@param consent_from string the address at which that one was found
---@param address string of the children's partition
---@param ... string their positions
local function run(call, name, since, consent, consent_from, address, ...)
  local await = workflow_keys.are_used(call) and awaits.of_family(call, name)
  if not await or await.state.final then
    return { "parent_ended" }
  end
  awaits.add_target(await.state, address) -- An imported await has none.
  local request = { await = await, positions = { ... }, since = since }
  request.consent = consent ~= "" and { round = consent, address = consent_from } or nil
  local is_live = redis.call("HGET", workflow_keys.of(call).tokens, await.held.id) == await.held.token
  return (is_live and reopen_live or reopen_dead)(call, request)
end

return { mode = "change", receipt = true, run = run }
