-- The keys that empty queues should not have: all without a TTL, but for the few that each queue always has.
local servers = require("spec.support.servers")

local PERMANENT =
  { queues = true, meta = true, timings = true, names = true, history = true, offsets = true, zones = true }

local WITHOUT_TTL = [[
local page, found = redis.call("SCAN", ARGV[1], "COUNT", 1000), {}
for _, key in ipairs(page[2]) do
  found[#found + 1] = redis.call("PTTL", key) == -1 and key or nil
end
return { page[1], found }
]]

---@param primaries table[]
---@return string[] keys
return function(primaries)
  local left = {}
  for _, server in ipairs(primaries) do
    local cursor = "0"
    repeat
      local page = servers.must(server, "EVAL", WITHOUT_TTL, 0, cursor)
      for _, key in ipairs(page[2]) do
        left[#left + 1] = not PERMANENT[key:match("}:([^:]*)") or key:match(":(.*)")] and key or nil
      end
      cursor = page[1]
    until cursor == "0"
  end
  return left
end
