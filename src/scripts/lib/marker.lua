-- The marker that refuses equal jobs. Its value is the negated enqueue time of the job that owns it: Redis stores
-- that as an integer, and no foreign producer writes one like it.
local q = require("lib.queue")
local keys = q.keys

local marker = {}

--- Writes an id's marker unless there is one, and returns whether it was free.
---@param id string
---@param stamp string
---@param dedup number
---@return boolean
function marker.take(id, stamp, dedup)
  return not require("lib.take_markers")(keys.marker, { id }, 1, 1, stamp, q.digits(dedup))
end

--- Makes a foreign producer's marker the job's own, for as long as it was going to live.
---@param id string
---@param stamp string
function marker.adopt(id, stamp)
  redis.call("SET", keys.marker .. id, "-" .. stamp, "XX", "KEEPTTL")
end

--- Whether a job that jobq accepted owns the marker.
---@param id string
---@return boolean
function marker.is_owned(id)
  local value = redis.pcall("GET", keys.marker .. id)
  return type(value) == "string" and #value == 17 and value:find("^%-%d+$") ~= nil
end

--- Removes the job's marker, but not a later job's.
---@param job jobq.script.Job
---@param only_endless? boolean
function marker.release(job, only_endless)
  local key = keys.marker .. job.id
  local own = job.stamp and redis.pcall("GET", key) == "-" .. job.stamp or job.raw and not marker.is_owned(job.id)
  if own and not (only_endless and redis.call("PTTL", key) >= 0) then
    redis.call("DEL", key)
  end
end

return marker
