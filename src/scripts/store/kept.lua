-- The records of done, expired and cancelled jobs, which stay for the job's `keep`.
local commands = require("store.commands")
local jobs = require("store.jobs")
local numbers = require("store.numbers")

local kept = {}

local MAX_LISTED = 10000 -- This many records of one state can be listed.

--- The records of one state that a move adds: when each ends, and its id.
---@alias jobq.script.KeptIndex {[integer]: string, longest: number}

--- Turns a copy into a record. The caller passes the index to `kept.write_index` afterwards.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param state string
---@param result string?
---@param index jobq.script.KeptIndex
function kept.add(call, job, state, result, index)
  local keep, ended = job.header.keep, job.ended or call:unique_time()
  local key = call.keys.finished .. job.id
  local ended_text = numbers.digits(ended)
  if result then
    redis.call("HSET", job.key, "jobq:state", state, "jobq:ended", ended_text, "jobq:result", result)
  else
    redis.call("HSET", job.key, "jobq:state", state, "jobq:ended", ended_text)
  end
  if state == "done" and (job.failures or 0) > 0 then
    jobs.set(call, job, { error = false, traceback = false })
  end
  jobs.rename(job, key)
  local life = ended < call.now and math.ceil(keep - (call.now - ended) / 1000) or keep
  redis.call("PEXPIRE", key, numbers.usual_digits(life))
  local count = #index
  index[count + 1], index[count + 2] = numbers.digits(ended + keep * 1000), job.id
  if keep > index.longest then
    index.longest = keep
  end
end

--- The index only serves q:list, so it may have the wrong type.
---@param call jobq.script.Call
---@param state string
---@param index jobq.script.KeptIndex
function kept.write_index(call, state, index)
  local key = call.keys.kept .. state
  pcall(commands.variadic, "ZADD", key, index)
  redis.pcall("ZREMRANGEBYRANK", key, "0", -MAX_LISTED - 1)
  if redis.call("PTTL", key) < index.longest then
    redis.call("PEXPIRE", key, index.longest)
  end
end

---@param call jobq.script.Call
---@param job jobq.script.Job
function kept.remove(call, job)
  redis.pcall("ZREM", call.keys.kept .. (job.state or "done"), job.id)
end

--- Deletes an id's record. A list passes over its entry in the index.
---@param call jobq.script.Call
---@param id string
function kept.delete(call, id)
  redis.call("UNLINK", call.keys.finished .. id)
end

---@param call jobq.script.Call
---@param id string
---@param time number
---@return boolean
function kept.has_ended_after(call, id, time)
  return (tonumber(redis.pcall("HGET", call.keys.finished .. id, "jobq:ended")) or 0) > time
end

---@type jobq.script.Finder
function kept.read(call, id)
  return jobs.read(call, id, call.keys.finished .. id)
end

return kept
