-- A workflow is a job with steps, sleeps, children, receives or undos.
local checkpoints = require("features.workflow.checkpoints")
local commands = require("store.commands")
local family = require("features.workflow.family")
local letters = require("jobq.protocol.letters")
local lifecycle = require("features.workflow.lifecycle")
local messages = require("features.workflow.messages")
local numbers = require("store.numbers")
local policy = require("features.workflow.policy")
local protocol = require("jobq.protocol.workflow")
local receives = require("features.workflow.receives")
local recheck = require("features.workflow.recheck")
local staging = require("features.workflow.staging")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local ENDS = { done = true, dead = true, expired = true, cancelled = true }

---@param call jobq.script.Call
local function commit_families(call)
  if call.ended_children then
    family.commit(call)
  end
end

---@type jobq.script.Hooks
local on = { fields = { checkpoints = "jobq:memory", step_failures = "jobq:step_failures" }, flush = commit_families }

function on.check_keys(call)
  local keys = workflow_keys.of(call)
  if redis.call("EXISTS", call.keys.blocked, keys.tokens, keys.message_times, keys.messages) > 0 then
    call.may_have_messages = true
    commands.checked("ZCARD", call.keys.blocked)
    commands.checked("ZCARD", call.keys.heads) -- A child's success can make its parent ready.
    commands.checked("HLEN", keys.tokens)
    commands.checked("ZCARD", keys.message_times)
    commands.checked("HLEN", keys.messages)
  end
  if call.partition.features.signals then
    commands.checked("ZCARD", keys.timeouts)
  end
  if call.partition.features.undos then
    commands.checked("ZCARD", keys.undoing)
    commands.checked("HLEN", keys.undo_jobs)
    commands.checked("HLEN", keys.stopping)
  end
end

--- "posted" asks the client to deliver the messages, since the queues may have no workers.
function on.success(call)
  commit_families(call)
  return messages.has_posted(call) and "posted" or nil
end

function on.displacing(call, _, _, key)
  lifecycle.drop_record(call, key)
end

function on.entering(call, move)
  local from, to = move.from, move.to
  if ENDS[to] then
    -- The worker reports plain success only for a job that has neither checkpoints nor a parent.
    if move.outcome ~= letters.OUTCOME.done or move.jobs then
      lifecycle.end_jobs(call, move)
    end
  elseif to == "lost" and from ~= "followup" and not move.has_successor then
    for _, id in ipairs(move.ids) do
      lifecycle.lose(call, id)
    end
  elseif from == "taken" and to == "removed" then
    for _, id in ipairs(move.ids) do
      unwinding.note_stopped(call, id)
    end
  elseif from == "dead" or from == "kept" then
    for _, job in ipairs(move.jobs) do
      if to == "removed" then
        lifecycle.drop_record(call, job.key)
      else
        lifecycle.revive(call, job, to)
      end
    end
  end
end

function on.import_refusal(call, request)
  return request.restored.memory and staging.refusal(call, request.restored.memory)
end

function on.imported(call, job, is_live)
  if job.restored.memory then
    staging.adopt(call, job, is_live)
  end
end

--- Stored steps belong to a job's arguments, until the job has ended.
function on.has_begun(_, job)
  return job.checkpoints
end

--- Adds {the entries' names, children in all, done, failed, the stamps, the undos, the awaited signals, their timeout}.
function on.record(call, job, record)
  local held = checkpoints.read(call, job.checkpoints)
  if not held then
    return
  end
  local total, done, failed = unpack(redis.call("HMGET", held.key, "total", "done", "failed"))
  record[5] = { checkpoints.names(held), total, done, failed, checkpoints.stamps(held), held.undos or "" }
  if held.receiving then
    local state = receives.read(held, held.receiving)
    record[5][7] = cmsgpack.pack(state.names)
    record[5][8] = state.deadline and numbers.digits(state.deadline)
  end
end

function on.forbids_retry(call, job)
  local held = checkpoints.read(call, job.checkpoints)
  return held and (held.undos or held.is_undone)
end

--- An undo makes up for a job that was cancelled, so it must not go the same way. Nor must its descendants.
function on.is_spared(_, job)
  local lineage = redis.call("HGET", job.key, "jobq:lineage")
  return protocol.parse_undo_id(job.id) or lineage and cmsgpack.unpack(lineage)[protocol.FROM_AN_UNDO]
end

function on.retry_rule(_, job, fields)
  return policy.retry_rule(job, fields)
end

--- A child belongs to its parent, which has to wait for it again.
function on.guardian(_, job)
  return protocol.parse_child_id(job.id) and redis.call("HGET", job.key, "jobq:parent") or nil
end

function on.ancestors(call, job)
  return tonumber((protocol.parse_parent(call:ask("guardian", job) or "")))
end

function on.upkeep(call)
  if call.may_have_messages then
    messages.bring_forward(call)
    recheck.advance(call)
  end
  if call.partition.features.signals then
    receives.upkeep(call)
  end
end

function on.clock_went_back(call)
  if call.partition.features.signals then
    receives.follow_clock(call)
  end
end

function on.configured(call, changes)
  if changes:find("ordered=%S") then
    recheck.begin(call)
  end
end

function on.suspend(call, job, kind, key)
  if kind == letters.WAIT.checkpoint then
    return lifecycle.suspend(call, job, key)
  end
end

--- A parent that this makes ready can be claimed by the same sync.
function on.reported(call)
  if call.ended_children then
    family.commit(call, messages.BUDGET)
  end
end

function on.synced(call, _, reply)
  commit_families(call)
  if not (call.may_have_messages or messages.has_posted(call)) then
    return
  end
  local wait = messages.wait(call)
  if wait == 0 then
    reply.messages = true
  elseif wait < math.huge then
    reply.sooner = wait
  end
end

function on.is_occupied(call)
  return redis.call("EXISTS", workflow_keys.of(call).message_times) == 1
end

function on.owes_work(call)
  local keys = workflow_keys.of(call)
  return redis.call("EXISTS", keys.undoing, keys.undo_jobs) > 0
end

function on.fixed_keys(call, keys)
  for _, key in pairs(workflow_keys.of(call)) do
    keys[#keys + 1] = key
  end
end

return on
