-- The marker that refuses equal jobs. Its value is the negated enqueue time of the job that owns it: Redis stores
-- that as an integer, and no foreign producer writes one like it.
local FOREVER = require("lib.header").FOREVER
local keys = require("lib.partition").keys

local marker = {}

local last_stamp, value, last_dedup, life -- A batch's jobs share these, so they are written as text once.

--- Writes an id's marker unless it has one, and returns whether it was free.
---@param id string
---@param stamp string
---@param dedup number milliseconds; with 0 it writes none
---@return any free
function marker.take(id, stamp, dedup)
  if stamp ~= last_stamp or dedup ~= last_dedup then
    last_stamp, value, last_dedup, life = stamp, "-" .. stamp, dedup, string.format("%d", dedup)
  end
  if dedup == 0 then
    return redis.call("EXISTS", keys.marker .. id) == 0
  elseif dedup == FOREVER then
    return redis.call("SET", keys.marker .. id, value, "NX")
  end
  return redis.call("SET", keys.marker .. id, value, "NX", "PX", life)
end

--- Makes a foreign producer's marker the job's own, for as long as it was going to live.
---@param id string
---@param stamp string
function marker.adopt(id, stamp)
  redis.call("SET", keys.marker .. id, "-" .. stamp, "XX", "KEEPTTL")
end

--- Tells whether a job that jobq accepted owns the marker.
---@param id string
---@return boolean
function marker.is_owned(id)
  local found = redis.pcall("GET", keys.marker .. id)
  return type(found) == "string" and #found == 17 and found:find("^%-%d+$") ~= nil
end

--- Removes the job's marker, but not a later job's.
---@param job {id: string, stamp?: string, raw?: boolean}
---@param which "any"|"endless"
function marker.release(job, which)
  local key = keys.marker .. job.id
  local own = job.stamp and redis.pcall("GET", key) == "-" .. job.stamp or job.raw and not marker.is_owned(job.id)
  if own and (which == "any" or redis.call("PTTL", key) < 0) then
    redis.call("DEL", key)
  end
end

return marker
