-- The marker that refuses equal jobs. Its value is the negated enqueue time of the job that owns it: Redis stores
-- that as an integer, and no other program writes one like it.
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

--- Tells whether a job that jobq accepted owns the marker.
---@param call jobq.script.Call
---@param id string
---@return boolean
function marker.is_owned(call, id)
  local found = redis.pcall("GET", call.keys.marker .. id)
  return type(found) == "string" and #found == 17 and found:find("^%-%d+$") ~= nil
end

--- Removes the job's marker, but not a later job's.
---@param call jobq.script.Call
---@param job {id: string, stamp?: string, raw?: boolean}
---@param which "any"|"endless"
function marker.release(call, job, which)
  local key = call.keys.marker .. job.id
  local is_own = job.stamp and redis.pcall("GET", key) == marker.value(job.stamp)
    or job.raw and not marker.is_owned(call, job.id)
  if is_own and (which == "any" or redis.call("PTTL", key) < 0) then
    redis.call("DEL", key)
  end
end

return marker
