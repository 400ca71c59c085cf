-- The hash `names`, which counts runs by job name for the metrics. It takes the first names that come.
local numbers = require("store.numbers")

local names = {}

local MAX_FIELDS = 300 -- A name has three.

---@param call jobq.script.Call
---@param name string
---@param runs number
---@param failures number
---@param microseconds number
function names.add(call, name, runs, failures, microseconds)
  local key = call.keys.names
  if redis.pcall("HEXISTS", key, "runs:" .. name) ~= 1 then
    if (tonumber(redis.pcall("HLEN", key)) or MAX_FIELDS) >= MAX_FIELDS then
      return
    end
    redis.call("HSET", key, "runs:" .. name, "0", "failures:" .. name, "0", "time:" .. name, "0")
  end
  redis.pcall("HINCRBY", key, "runs:" .. name, numbers.digits(runs))
  redis.pcall("HINCRBY", key, "time:" .. name, numbers.digits(microseconds))
  if failures > 0 then
    redis.pcall("HINCRBY", key, "failures:" .. name, numbers.digits(failures))
  end
end

return names
