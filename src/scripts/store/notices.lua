-- The list `notices` has the failures that no worker has heard of, because the job's own is gone or stuck, or because
-- no run caused them. The next worker to run the upkeep logs them, and tells its listeners. They are never worth
-- failing a call for, so the key may have the wrong type.
local wakeup = require("store.wakeup")

local notices = {}

local MAX_NOTICES, MAX_TAKEN, MAX_KIB = 1000, 20, 64
local LIFE = "3600000"

--- Returns what a listener gets of a job. It has to be read before the failure is counted.
---@param job jobq.script.Job
---@return string[] fields and values in turn
function notices.describe(job)
  if (job.header.kib or 0) > MAX_KIB then
    return { "jobq:job", job.header.text, "jobq:failures", string.format("%d", job.failures) }
  end
  return redis.call("HGETALL", job.key)
end

---@param call jobq.script.Call
---@param notice {id: string, result: string, message: string, fields: string[]}
function notices.add(call, notice)
  local key = call.keys.notices
  if (tonumber(redis.pcall("RPUSH", key, cmsgpack.pack(notice))) or 0) > MAX_NOTICES then
    redis.call("LPOP", key)
  end
  redis.call("PEXPIRE", key, LIFE)
  wakeup.due_at(call, call.now)
end

---@param call jobq.script.Call
---@return string[]? notices in MessagePack
function notices.take(call)
  local taken = redis.pcall("LPOP", call.keys.notices, MAX_TAKEN) or {}
  if taken[MAX_TAKEN] then
    wakeup.due_at(call, call.now)
  end
  return taken[1] and taken
end

return notices
