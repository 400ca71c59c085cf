-- The hash `unhandled`, which has an example of each job name that workers have no handler for.
local commands = require("store.commands")

local unhandled = {}

local MAX_NAMES, LIFE = 100, "3600000"

--- Returns since when a job has found no handler.
---@param job jobq.script.Job
---@return number?
function unhandled.since(job)
  return tonumber(redis.call("HGET", job.key, "jobq:unhandled"))
end

---@param call jobq.script.Call
---@param job jobq.script.Job
function unhandled.note(call, job)
  local key, name = call.keys.unhandled, job.header.name
  local names = redis.pcall("HLEN", key)
  if type(names) == "number" and (names < MAX_NAMES or redis.call("HEXISTS", key, name) == 1) then
    redis.call("HSET", key, name, job.id)
    redis.call("PEXPIRE", key, LIFE)
  end
end

---@param call jobq.script.Call
---@return string[] examples names and ids in turn
function unhandled.examples(call)
  return commands.checked("HGETALL", call.keys.unhandled)
end

return unhandled
