-- A follow-up is a copy that was enqueued while its id was running. It becomes the live copy when that run has ended.
local commands = require("store.commands")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local optional = require("store.optional")

local followups = {}

---@param call jobq.script.Call
---@param list jobq.script.Job[]
function followups.add(call, list)
  for _, job in ipairs(list) do
    redis.call("ZADD", optional.create(call, "followups"), numbers.digits(jobs.ready_at(job) or call.now), job.id)
  end
end

---@param call jobq.script.Call
---@param ids string[]
function followups.remove(call, ids)
  commands.variadic("ZREM", optional.create(call, "followups"), ids)
end

--- Returns from when on an id's follow-up may start, if it has one.
---@param call jobq.script.Call
---@param id string
---@return number?
function followups.time_of(call, id)
  local key = optional.find(call, "followups")
  return key and tonumber(redis.call("ZSCORE", key, id))
end

--- Reads the hash of an id's follow-up.
---@type jobq.script.Finder
function followups.read(call, id)
  return jobs.read(call, id, call.keys.followup .. id)
end

---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job?
function followups.get(call, id)
  return followups.time_of(call, id) and (followups.read(call, id))
end

---@param call jobq.script.Call
---@param job jobq.script.Job
---@return boolean
function followups.is_followup(call, job)
  return job.key == call.keys.followup .. job.id
end

return followups
