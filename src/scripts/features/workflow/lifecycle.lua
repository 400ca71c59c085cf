-- What the changes of a job's state mean for its checkpoints, its children, its parent and its undos.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local checkpoints = require("features.workflow.checkpoints")
local commands = require("store.commands")
local family = require("features.workflow.family")
local jobs = require("store.jobs")
local move = require("transitions.move")
local protocol = require("jobq.protocol.workflow")
local receives = require("features.workflow.receives")
local running = require("store.running")
local undo_jobs = require("features.workflow.undo_jobs")
local unwinding = require("features.workflow.unwinding")
local workflow_keys = require("features.workflow.keys")

local lifecycle = {}

---@class jobq.script.Move
---@field has_successor? boolean the id of a lost copy has been enqueued again, so nobody is told of the loss

--- Drops the checkpoints of a dead or finished copy that is about to be removed.
---@param call jobq.script.Call
---@param key string
function lifecycle.drop_record(call, key)
  local token = redis.pcall("HGET", key, "jobq:memory")
  local held = checkpoints.read(call, type(token) == "string" and token)
  if held then
    awaits.close(call, held)
    checkpoints.expire(call, held, 0)
  end
end

--- Ends the checkpoints of an id's live copy. A record keeps them, and a dead job's awaits stay open for q:retry.
---@param call jobq.script.Call
---@param id string
---@param token string
---@param state string
---@param job? jobq.script.Job
---@return any is_undone whether it can never run again, because it or a child that it needs has been undone
local function end_checkpoints(call, id, token, state, job)
  local held, is_own = checkpoints.read(call, token), job and job.checkpoints == token
  redis.call("HDEL", workflow_keys.of(call).tokens, id)
  if not is_own and blocked.has(call, id) then
    move.jobs(call, { from = "blocked", to = "lost", ids = { id }, total = false, has_successor = true })
  end
  if not held then
    redis.call("ZREM", workflow_keys.of(call).undoing, token)
    return false
  elseif state == "done" and held.undos and (is_own or not job) then
    unwinding.drop_undos(call, held)
  end
  local is_dead, is_undone = is_own and state == "dead", held.undos or held.is_undone
  receives.close(call, held)
  if is_undone or not is_dead then
    awaits.close(call, held)
  end
  unwinding.begin(call, held, state == "cancelled" and running.is_cancelled(call, id))
  if not is_dead then
    checkpoints.expire(call, held, job and is_own and job.header.keep or 0)
  end
  return is_undone
end

--- Ends the checkpoints of an id's live copy whose hash is gone.
---@param call jobq.script.Call
---@param id string
---@return any is_undone
function lifecycle.drop_live(call, id)
  local token = redis.call("HGET", workflow_keys.of(call).tokens, id)
  return token and end_checkpoints(call, id, token, "lost")
end

--- Called when a live job's hash is missing.
---@param call jobq.script.Call
---@param id string
function lifecycle.lose(call, id)
  family.note_end(call, id, "lost", nil, lifecycle.drop_live(call, id))
  undo_jobs.note_end(call, id, "lost")
end

--- Called for copies that end, before their hashes are moved.
---@param call jobq.script.Call
---@param batch jobq.script.Move
function lifecycle.end_jobs(call, batch)
  local state, copies, results = batch.to, batch.jobs or {}, batch.results or {}
  local are_live = batch.from ~= "followup" and batch.from ~= "new"
  local tokens = are_live and commands.hmget(workflow_keys.of(call).tokens, batch.ids) or {}
  local parents = {}
  for i, id in ipairs(batch.ids) do
    local job, is_undone = copies[i], nil
    if tokens[i] then
      is_undone = end_checkpoints(call, id, tokens[i], state, job)
      parents[#parents + 1] = id
    end
    if are_live and state == "cancelled" and running.is_cancelled(call, id) then
      unwinding.note_stopping(call, id)
    end
    if are_live then
      local text = job and state == "dead" and redis.call("HGET", job.key, "jobq:error") or results[i]
      family.note_end(call, id, state, text, state ~= "done" and is_undone)
      undo_jobs.note_end(call, id, state)
    end
  end
  commands.variadic("ZREM", workflow_keys.of(call).overdrafts, parents)
end

--- Returns why a job that was suspended at a key has to wait, and until when if that is for a time.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param key string
---@return string? reason nil if it may go on at once
---@return number? time
function lifecycle.suspend(call, job, key)
  local held = checkpoints.read(call, job.checkpoints)
  local number, kind = checkpoints.find(held, key)
  if not (held and number) then
    return nil
  elseif kind == protocol.KIND.sleep then
    local time = tonumber(redis.call("HGET", held.key, "v" .. number)) or 0
    redis.call("HSET", held.key, "v" .. number, "") -- However it is woken, it does not sleep here again.
    local timed = tonumber(redis.call("HGET", job.key, "jobq:timed")) or 0 -- The clock may have gone back since.
    return "sleep", math.max(time - math.max(timed - call.now, 0), call.now)
  elseif kind == protocol.KIND.receive then
    return receives.suspend(call, held, number) and "signal" or nil
  elseif awaits.seal(call, awaits.read(held, number), job) then
    return "children"
  end
end

--- Called for a dead copy that has become the live one.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param to jobq.script.State if that is blocked, it waits for the children that were retried, and reruns no others
function lifecycle.revive(call, job, to)
  local held = checkpoints.read(call, job.checkpoints)
  lifecycle.drop_live(call, job.id) -- An earlier copy's details may have been evicted.
  if held and held.unwinding then
    unwinding.stop(call, held)
  end
  if held then
    redis.call("HSET", workflow_keys.of(call).tokens, job.id, held.token)
    redis.call("HINCRBY", held.key, "revivals", to == "blocked" and "0" or "1")
  elseif job.checkpoints then
    jobs.set(call, job, { memory = false })
    job.checkpoints = nil
  end
  family.rejoin(call, job)
  undo_jobs.revive(call, job)
end

return lifecycle
