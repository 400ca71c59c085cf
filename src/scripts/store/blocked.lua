-- The sorted set `blocked`, where live jobs wait for something other than a time. Only a feature blocks a job.
local commands = require("store.commands")
local numbers = require("store.numbers")

local blocked = {}

---@param call jobq.script.Call
---@param ids string[]
function blocked.add(call, ids)
  for _, id in ipairs(ids) do
    redis.call("ZADD", call.keys.blocked, numbers.digits(call:unique_time()), id)
  end
end

---@param call jobq.script.Call
---@param ids string[]
function blocked.remove(call, ids)
  commands.variadic("ZREM", call.keys.blocked, ids)
end

---@param call jobq.script.Call
---@param id string
---@return any
function blocked.has(call, id)
  return call.hooks.suspend and redis.call("ZSCORE", call.keys.blocked, id)
end

---@param call jobq.script.Call
---@return number
function blocked.count(call)
  return call.hooks.suspend and redis.call("ZCARD", call.keys.blocked) or 0
end

return blocked
