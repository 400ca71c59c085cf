-- The keys that empty queues should not have: all without a TTL, but for the few that each queue always has.
local scan = require("spec.chaos.scan")

local PERMANENT =
  { queues = true, meta = true, timings = true, names = true, history = true, offsets = true, zones = true }

---@param primaries table[]
---@return string[] keys
return function(primaries)
  local left = {}
  for _, server in ipairs(primaries) do
    for _, key in ipairs(scan(server, 'redis.call("PTTL", key) == -1')) do
      left[#left + 1] = not PERMANENT[key:match("}:([^:]*)") or key:match(":(.*)")] and key or nil
    end
  end
  return left
end
