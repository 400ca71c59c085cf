-- Takes note of the answers to messages that were taken from this partition. Its arguments are each message's id and
-- the answer's letter. Returns 1 if messages are due, and else 0.
local awaits = require("features.workflow.awaits")
local family = require("features.workflow.family")
local key_types = require("store.key_types")
local messages = require("features.workflow.messages")
local protocol = require("jobq.protocol.workflow")
local resume = require("features.workflow.resume")
local signals = require("features.workflow.signals")
local undo_jobs = require("features.workflow.undo_jobs")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local ANSWER, MESSAGE = protocol.ANSWER, protocol.MESSAGE
local MIN_BETWEEN_ASKS = 1e6

--- No child is live, and every message about one has been delivered. So those not heard of are lost.
---@param call jobq.script.Call
---@param name string the family's
---@param ask {parent: string}
local function stop_waiting(call, name, ask)
  local await = awaits.of_family(call, name)
  if await then
    awaits.give_up(call, await, "lost")
  end
  resume.job(call, ask.parent, name:sub(1, protocol.TOKEN_DIGITS))
end

--- Tells whether a child may be between its parent's consent to its retry and that retry.
---@param call jobq.script.Call
---@param name string the family's
---@return boolean
local function was_just_reopened(call, name)
  local await = awaits.of_family(call, name)
  return await ~= nil and math.abs(call.now - (await.state.reopened or 0)) < awaits.FIRST_ASK
end

--- Does what follows from a message's having been handled everywhere.
---@param call jobq.script.Call
---@param kind string
---@param name string
---@param body any
local function conclude(call, kind, name, body)
  if kind == MESSAGE.ask then
    stop_waiting(call, name, body)
  elseif kind == MESSAGE.ended then
    family.delivered(call, name)
  elseif kind == MESSAGE.signal then
    signals.delivered(call, body)
  elseif kind == MESSAGE.quiet then
    unwinding.note_quiet(call, name)
  elseif kind == MESSAGE.undo_state then
    undo_jobs.delivered(call, protocol.undo_id(name, body.number))
  end
end

---@param call jobq.script.Call
---@param id string
---@param answer string
local function settle(call, id, answer)
  if answer == ANSWER.again then
    redis.call("ZADD", workflow_keys.of(call).message_times, "XX", call.stamp, id)
    return
  end
  local kind, name = messages.parse_id(id)
  local packed = kind ~= MESSAGE.ended and select(2, messages.read(call, id))
  local body = packed and cmsgpack.unpack(packed)
  local is_early = kind == MESSAGE.ask and answer == ANSWER.handled and was_just_reopened(call, name)
  if body and (answer == ANSWER.busy or is_early) then
    local pause = math.min(math.max(call.now - body.since, MIN_BETWEEN_ASKS), messages.LONGEST_WAIT)
    messages.schedule(call, id, call.now + pause)
  elseif answer == ANSWER.handled and messages.remove(call, id) and (body or kind == MESSAGE.ended) then
    conclude(call, kind, name, body)
  end
end

---@param call jobq.script.Call
local function run(call, ...)
  if not workflow_keys.are_used(call) then
    return 0
  end
  key_types.check(call)
  local words = { ... }
  for i = 1, #words, 2 do
    settle(call, words[i], words[i + 1])
  end
  family.commit(call)
  return messages.wait(call) == 0 and 1 or 0
end

return { mode = "change", run = run }
