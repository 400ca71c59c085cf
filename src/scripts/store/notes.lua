-- The fetch reads no job's hash, so a job's expiry and a large job's size are noted in `expiring` and `sizes` for as
-- long as it waits.
local commands = require("store.commands")
local numbers = require("store.numbers")
local optional = require("store.optional")
local wakeup = require("store.wakeup")

local notes = {}

---@param call jobq.script.Call
---@param jobs jobq.script.Job[]
function notes.add(call, jobs)
  for i = 1, #jobs do
    local job = jobs[i]
    if job.header.has_options and job.header.kib then
      redis.call("HSET", optional.create(call, "sizes"), job.id, job.header.kib)
    end
    if job.expires or job.deadline then
      local expiry = math.min(job.expires or math.huge, job.deadline or math.huge)
      redis.call("ZADD", optional.create(call, "expiring"), numbers.digits(expiry), job.id)
      wakeup.due_at(call, expiry)
    end
  end
end

---@param call jobq.script.Call
---@param ids string[]
function notes.remove(call, ids)
  local found = call.optional
  if found.expiring then
    commands.variadic("ZREM", found.expiring, ids)
  end
  if found.sizes then
    commands.variadic("HDEL", found.sizes, ids)
  end
end

--- Renews the notes on a job that has changed and keeps its place.
---@param call jobq.script.Call
---@param job jobq.script.Job
function notes.update(call, job)
  notes.remove(call, { job.id })
  notes.add(call, { job })
end

---@param call jobq.script.Call
---@param id string
---@return boolean
function notes.is_expired(call, id)
  local key = optional.find(call, "expiring")
  local expiry = key and tonumber(redis.call("ZSCORE", key, id))
  return (expiry or math.huge) <= call.now
end

--- Returns a large job's size in KiB, and 0 for any other.
---@param call jobq.script.Call
---@param id string
---@return number
function notes.kib(call, id)
  local key = optional.find(call, "sizes")
  return key and tonumber(redis.call("HGET", key, id)) or 0
end

return notes
