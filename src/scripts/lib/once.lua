-- Runs an operation that changes jobs. ARGV[2] is a token and ARGV[3] its receipt's life: a second call with the
-- same token changes nothing, and returns what the first did.
local partition = require("lib.partition")
local script = require("lib.script")

---@param operation fun(): any
---@return any
return function(operation)
  script.open()
  require("lib.key_types")()
  partition.ignore_memory_limit()
  local key = partition.keys.receipt .. ARGV[2]
  local receipt = redis.call("GET", key)
  if receipt then
    return (cmsgpack.unpack(receipt))
  end
  local reply = operation()
  if reply ~= "not_found" then
    redis.call("SET", key, cmsgpack.pack(reply), "PX", ARGV[3])
  end
  script.close()
  return reply
end
