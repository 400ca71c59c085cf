-- The marker that refuses equal jobs. Its value is the negated enqueue time of the job that owns it: Redis stores
-- that as an integer, and no other program writes one like it.
local jobs = require("store.jobs")
local options = require("jobq.protocol.options")

local marker = { SIGN = "-", ENDLESS = "-1" } -- The last is an endless `dedup` in digits.

--- Returns the value of the markers of the jobs that were enqueued at a time.
---@param stamp string
---@return string
function marker.value(stamp)
  return marker.SIGN .. stamp
end

--- Writes an id's marker unless it has one, and returns whether it was free.
---@param call jobq.script.Call
---@param id string
---@param value string
---@param life string milliseconds, or marker.ENDLESS; with "0" it writes none
---@return any free
function marker.take(call, id, value, life)
  local key = call.keys.marker .. id
  if life == "0" then
    return redis.call("EXISTS", key) == 0
  elseif life == marker.ENDLESS then
    return redis.call("SET", key, value, "NX")
  end
  return redis.call("SET", key, value, "NX", "PX", life)
end

--- Removes a marker that would have run out by now if the clock had not gone back; see transitions/rewind.lua.
---@param call jobq.script.Call
---@param id string
---@return boolean dropped
function marker.drop_if_outlived(call, id)
  local key, settings = call.keys.marker .. id, call.settings
  local stamp = -(tonumber(redis.pcall("GET", key)) or 0)
  local life = stamp > call.now and redis.call("PTTL", key) or -1
  local is_outlived = life >= 0 and (life <= settings.rewound_by or stamp > settings.rewound)
  return is_outlived and redis.call("DEL", key) == 1
end

--- Tells whether a job that jobq accepted owns the marker.
---@param call jobq.script.Call
---@param id string
---@return boolean
function marker.is_owned(call, id)
  local found = redis.pcall("GET", call.keys.marker .. id)
  return type(found) == "string" and #found == 17 and found:find("^%-%d+$") ~= nil
end

--- Notes that a handler has begun a job, if its marker may be endless. A replaced job has an earlier request's marker.
---@param call jobq.script.Call
---@param job jobq.script.Job
function marker.note_start(call, job)
  local header = job.header
  if header.dedup == options.FOREVER or header.replace or header.debounce then
    jobs.set(call, job, { started = "1" })
  end
end

--- Tells whether a handler has begun a job.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@return any
local function has_started(call, job)
  if job.has_run or job.state == "dead" or job.failures > 0 then
    return true
  end
  return redis.call("HGET", job.key, "jobq:started") or call:ask("has_begun", job)
end

--- Removes an id's marker, whoever owns it, and returns whether there was one.
---@param call jobq.script.Call
---@param id string
---@return boolean
function marker.remove(call, id)
  return redis.call("DEL", call.keys.marker .. id) == 1
end

--- Gives an id an endless marker, unless it has one.
---@param call jobq.script.Call
---@param id string
---@param stamp string the enqueue time of its job
function marker.restore(call, id, stamp)
  local key = call.keys.marker .. id
  if redis.call("PTTL", key) ~= -1 then
    redis.call("SET", key, marker.value(stamp))
  end
end

--- Removes a job's marker, but not a later job's. An endless one outlives a job that has started.
---@param call jobq.script.Call
---@param job jobq.script.Job
function marker.release(call, job)
  local key = call.keys.marker .. job.id
  local is_own = job.stamp and redis.pcall("GET", key) == marker.value(job.stamp)
    or job.raw and not marker.is_owned(call, job.id)
  if is_own and (job.raw or redis.call("PTTL", key) >= 0 or not has_started(call, job)) then
    redis.call("DEL", key)
  end
end

return marker
