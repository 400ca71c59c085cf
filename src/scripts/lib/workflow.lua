-- What the changes of a job's state mean for its memory, its children and its parent. Callers come here only on a
-- partition that has `workflow_keys`.
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys = partition.workflow_keys

local workflow = {}

---@param token string|false|nil
local function drop(token)
  local held = token and require("lib.workflow.memory").read(token)
  if held then
    require("lib.workflow.awaits").close(held)
    redis.call("UNLINK", held.key)
  end
end

--- Drops the memory of a dead or finished copy that is about to be removed.
---@param key string
function workflow.drop_record(key)
  local token = redis.pcall("HGET", key, "jobq:memory")
  drop(type(token) == "string" and token)
end

--- Drops the memory of an id's live copy, without reading that copy.
---@param id string
function workflow.drop_live(id)
  drop(redis.call("HGET", keys.remembering, id))
  redis.call("HDEL", keys.remembering, id)
  redis.call("ZREM", keys.blocked, id)
end

--- Is told of a live job whose details are gone.
---@param id string
function workflow.lose(id)
  workflow.drop_live(id)
  require("lib.workflow.family").note_end(id, "lost")
end

--- A record keeps its job's memory. A dead job's awaits stay open too, for q:retry.
---@param id string
---@param token string
---@param state string
---@param job jobq.script.Job?
local function end_memory(id, token, state, job)
  local has_record = job and job.memory == token and (state == "dead" or job.header.keep > 0)
  if has_record then
    redis.call("HDEL", keys.remembering, id)
  else
    workflow.drop_live(id)
  end
  local held = has_record and state ~= "dead" and require("lib.workflow.memory").read(token)
  if job and held then
    require("lib.workflow.awaits").close(held)
    redis.call("PEXPIRE", held.key, clock.digits(job.header.keep))
  end
end

--- Is told of copies that end, before their hashes are moved.
---@param ids string[] at most a thousand
---@param state string
---@param copies table<integer, jobq.script.Job>
---@param results? table<integer, string>
function workflow.end_jobs(ids, state, copies, results)
  local tokens, note_end = redis.call("HMGET", keys.remembering, unpack(ids)), require("lib.workflow.family").note_end
  for i = 1, #ids do
    local id, job = ids[i], copies[i]
    if job and state == "dead" then
      workflow.drop_record(partition.keys.dead_job .. id)
    end
    if job and (state == "dead" or job.header.keep > 0) then
      workflow.drop_record(partition.keys.finished .. id)
    end
    if not (job and (job.key == partition.keys.followup .. id or job.restored)) then -- It is the live copy.
      if tokens[i] then
        end_memory(id, tokens[i], state, job)
      end
      note_end(
        id,
        state,
        job and state == "dead" and redis.call("HGET", job.key, "jobq:error") or results and results[i]
      )
    end
  end
end

--- Returns when a job that was suspended at a key may go on, or nil if it has to wait for children.
---@param job jobq.script.Job
---@param key string
---@return number?
function workflow.suspend(job, key)
  local memory = require("lib.workflow.memory")
  local held = memory.read(job.memory)
  local number, kind = memory.find(held, key)
  if not (held and number) then
    return clock.now
  elseif kind == require("jobq.protocol.workflow").KIND.sleep then
    local time = tonumber(redis.call("HGET", held.key, "v" .. number)) or 0
    redis.call("HSET", held.key, "v" .. number, "") -- However it is woken, it does not sleep here again.
    return math.max(time, clock.now)
  end
  local awaits = require("lib.workflow.awaits")
  return not awaits.seal(awaits.read(held, number)) and clock.now or nil
end

--- Is told of a dead copy that has become the live one.
---@param job jobq.script.Job
function workflow.revive(job)
  local held = require("lib.workflow.memory").read(job.memory)
  workflow.drop_live(job.id) -- An earlier copy's details may have been evicted.
  if held then
    redis.call("HSET", keys.remembering, job.id, held.token)
    redis.call("HINCRBY", held.key, "revivals", "1")
  elseif job.memory then
    require("lib.jobs").set(job, { memory = false })
  end
  require("lib.workflow.family").rejoin(job)
end

--- Returns what a record shows of a copy's memory: {the entries' names, children in all, done, failed}.
---@param job jobq.script.Job
---@return table?
function workflow.summary(job)
  local memory = require("lib.workflow.memory")
  local held = memory.read(job.memory)
  return held and { memory.names(held), unpack(redis.call("HMGET", held.key, "total", "done", "failed")) }
end

return workflow
