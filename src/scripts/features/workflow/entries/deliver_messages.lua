-- Acts on messages, whose ids and bodies are its arguments in turn. Each may come any number of times.
-- Returns {an answer's letter for each, 1 if this partition has messages that are due}.
local cancel = require("transitions.cancel")
local family = require("features.workflow.family")
local jobs = require("store.jobs")
local key_types = require("store.key_types")
local lifecycle = require("features.workflow.lifecycle")
local messages = require("features.workflow.messages")
local meta = require("store.meta")
local notes = require("store.notes")
local parent = require("features.workflow.parent")
local protocol = require("jobq.protocol.workflow")
local receives = require("features.workflow.receives")
local resume = require("features.workflow.resume")
local running = require("store.running")
local unsettled = require("features.workflow.unsettled")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local ANSWER, MESSAGE = protocol.ANSWER, protocol.MESSAGE
local SAMPLE = 60
local JOB_WEIGHT = 20 -- Ending a job takes about as long as hearing of this many.

--- It returns its answer, and how many jobs it has ended.
---@alias jobq.script.Action fun(call: jobq.script.Call, name: string, body: string, suffix: number): string, number

---@type jobq.script.Action
local function note_endings(call, name, body, sent_at)
  parent.tell(call, name, (cmsgpack.unpack(body)), sent_at)
  return ANSWER.handled, 0
end

---@type jobq.script.Action
local function cancel_children(call, name, body)
  if not cmsgpack.unpack(body).stays_open then
    family.close(call, name)
  end
  local ids = family.sample(call, name, SAMPLE)
  for _, id in ipairs(ids) do
    if cancel.id(call, id) == 0 then
      family.note_end(call, id, "lost")
    end
  end
  family.commit(call)
  local has_more = redis.call("EXISTS", workflow_keys.of(call).children .. name) == 1
  return has_more and ANSWER.again or ANSWER.handled, #ids
end

-- Ends children that are lost or expired, since this queue may have no worker. One that can still run is reason enough
-- for the parent to wait.
---@type jobq.script.Action
local function check_children(call, name)
  local ids = family.sample(call, name, SAMPLE)
  for i, id in ipairs(ids) do
    local job = jobs.own(jobs.live(call, id))
    if running.holder(call, id) or job and not notes.is_expired(call, id) then
      return ANSWER.busy, i - 1
    elseif job then
      cancel.expire(call, { id })
    else
      resume.job(call, id, redis.call("HGET", workflow_keys.of(call).tokens, id))
      lifecycle.lose(call, id) -- A worker that meets its id counts it as lost.
    end
  end
  if ids[1] then
    return ANSWER.again, #ids
  end
  return family.is_busy(call, name) and ANSWER.busy or ANSWER.handled, 0
end

---@type jobq.script.Action
local function deliver_signal(call, _, body)
  local has_more, work = receives.deliver(call, (cmsgpack.unpack(body)))
  return has_more and ANSWER.again or ANSWER.handled, work
end

---@type jobq.script.Action
local function check_quiet(call, name)
  return unsettled.answer(call, name), 0
end

---@type jobq.script.Action
local function ask_again(call, name)
  unwinding.ask_again(call, name)
  return ANSWER.handled, 0
end

---@type jobq.script.Action
local function note_undo(call, token, body, sent_at)
  unwinding.note_undo(call, token, cmsgpack.unpack(body), sent_at)
  return ANSWER.handled, 0
end

local ACTIONS = {
  [MESSAGE.ended] = note_endings,
  [MESSAGE.cancel] = cancel_children,
  [MESSAGE.ask] = check_children,
  [MESSAGE.signal] = deliver_signal,
  [MESSAGE.quiet] = check_quiet,
  [MESSAGE.hurry] = ask_again,
  [MESSAGE.undo_state] = note_undo,
}

--- If the queue has been destroyed, whoever the messages are for is gone. If one of them is still here, the partition
--- has only lost its schema.
---@param call jobq.script.Call
---@param words string[]
local function refuse_if_awaited(call, words)
  local keys = workflow_keys.of(call)
  for i = 1, #words, 2 do
    local _, name = messages.parse_id(words[i])
    local of_parent = keys.checkpoints .. name:sub(1, protocol.TOKEN_DIGITS)
    if redis.call("EXISTS", keys.children .. name) == 1 or redis.call("PTTL", of_parent) == -1 then
      error("JOBQ_SHAPE", 0)
    end
  end
end

---@param call jobq.script.Call
local function run(call, ...)
  local words = { ... }
  if not call.partition.shape then
    refuse_if_awaited(call, words)
  end
  -- Partitions change only in an empty queue. Children that were sent since then get the message at their own address.
  if call.partition.mismatch or not workflow_keys.are_used(call) then
    return { ANSWER.handled:rep(#words / 2), 0 }
  end
  call:refuse_if_outdated()
  key_types.check(call)
  meta.touch(call)
  local answers, budget = {}, messages.BUDGET
  for i = 1, #words, 2 do
    local kind, name, weight, suffix = messages.parse_id(words[i])
    local answer, ended = ANSWER.again, 0
    if budget > 0 then
      answer, ended = ACTIONS[kind](call, name, words[i + 1], suffix)
    end
    answers[#answers + 1] = answer
    budget = budget - weight - ended * JOB_WEIGHT
  end
  family.commit(call)
  return { table.concat(answers), messages.wait(call) == 0 and 1 or 0 }
end

return { mode = "change", opens = "unchecked", run = run }
