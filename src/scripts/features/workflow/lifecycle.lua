-- What the changes of a job's state mean for its checkpoints, its children and its parent.
local awaits = require("features.workflow.awaits")
local blocked = require("store.blocked")
local checkpoints = require("features.workflow.checkpoints")
local commands = require("store.commands")
local family = require("features.workflow.family")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local wake = require("transitions.wake")
local workflow_keys = require("features.workflow.keys")

local lifecycle = {}

---@param call jobq.script.Call
---@param token string|false|nil
local function drop(call, token)
  local held = checkpoints.read(call, token)
  if held then
    awaits.close(call, held)
    redis.call("UNLINK", held.key)
  end
end

--- Drops the checkpoints of a dead or finished copy that is about to be removed.
---@param call jobq.script.Call
---@param key string
function lifecycle.drop_record(call, key)
  local token = redis.pcall("HGET", key, "jobq:memory")
  drop(call, type(token) == "string" and token)
end

--- Drops the checkpoints of an id's live copy, without reading that copy.
---@param call jobq.script.Call
---@param id string
function lifecycle.drop_live(call, id)
  local tokens = workflow_keys.of(call).tokens
  local token = redis.call("HGET", tokens, id)
  if token then
    drop(call, token)
    redis.call("HDEL", tokens, id)
    blocked.remove(call, { id })
  end
end

--- Called when a live job's hash is missing.
---@param call jobq.script.Call
---@param id string
function lifecycle.lose(call, id)
  lifecycle.drop_live(call, id)
  family.note_end(call, id, "lost")
end

--- A record keeps its job's checkpoints. A dead job's awaits stay open too, for q:retry.
---@param call jobq.script.Call
---@param id string
---@param token string
---@param state string
---@param job jobq.script.Job?
local function end_checkpoints(call, id, token, state, job)
  if not (job and job.checkpoints == token and (state == "dead" or job.header.keep > 0)) then
    return lifecycle.drop_live(call, id)
  end
  redis.call("HDEL", workflow_keys.of(call).tokens, id)
  local held = state ~= "dead" and checkpoints.read(call, token)
  if held then
    awaits.close(call, held)
    redis.call("PEXPIRE", held.key, numbers.digits(job.header.keep))
  end
end

--- Called for copies that end, before their hashes are moved.
---@param call jobq.script.Call
---@param move jobq.script.Move
function lifecycle.end_jobs(call, move)
  local state, copies, results = move.to, move.jobs or {}, move.results or {}
  local are_live = move.from ~= "followup" and move.from ~= "new"
  local tokens = are_live and commands.hmget(workflow_keys.of(call).tokens, move.ids) or {}
  local parents = {}
  for i, id in ipairs(move.ids) do
    local job = copies[i]
    if job and state == "dead" then
      lifecycle.drop_record(call, call.keys.dead_job .. id)
    end
    if job and (state == "dead" or job.header.keep > 0) then
      lifecycle.drop_record(call, call.keys.finished .. id)
    end
    if tokens[i] then
      end_checkpoints(call, id, tokens[i], state, job)
      parents[#parents + 1] = id
    end
    if are_live then
      local text = job and state == "dead" and redis.call("HGET", job.key, "jobq:error") or results[i]
      family.note_end(call, id, state, text)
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
  elseif awaits.seal(call, awaits.read(held, number), job) then
    return "children"
  end
end

--- Lets a parent go on whose children have all ended.
---@param call jobq.script.Call
---@param id string
---@param token string of the checkpoints of the copy that is meant
function lifecycle.resume(call, id, token)
  if redis.call("HGET", workflow_keys.of(call).tokens, id) == token then
    wake.unblock(call, id, function(job)
      return job.checkpoints == token
    end)
  end
end

--- Called for a dead copy that has become the live one.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param to jobq.script.State if that is blocked, it waits for the children that were retried, and reruns no others
function lifecycle.revive(call, job, to)
  local held = checkpoints.read(call, job.checkpoints)
  lifecycle.drop_live(call, job.id) -- An earlier copy's details may have been evicted.
  if held then
    redis.call("HSET", workflow_keys.of(call).tokens, job.id, held.token)
    redis.call("HINCRBY", held.key, "revivals", to == "blocked" and "0" or "1")
  elseif job.checkpoints then
    jobs.set(call, job, { memory = false })
    job.checkpoints = nil
  end
  family.rejoin(call, job)
end

return lifecycle
