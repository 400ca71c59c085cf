-- Runs an operation that changes jobs. ARGV[2] is a token and ARGV[3] its receipt's life: a second call with the
-- same token changes nothing, and returns what the first did.
local q = require("lib.queue")

---@param operation fun(): any
---@return any
return function(operation)
  q.open()
  q.verify()
  q.ignore_memory_limit()
  local key = q.keys.receipt .. ARGV[2]
  local receipt = redis.call("GET", key)
  if receipt then
    return (cmsgpack.unpack(receipt))
  end
  local reply = operation()
  if reply ~= "not_found" then
    redis.call("SET", key, cmsgpack.pack(reply), "PX", ARGV[3])
  end
  q.close()
  return reply
end
