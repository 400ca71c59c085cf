-- The features of format 2 that this partition has; lua/jobq/protocol/features.lua lists them.
local partition = require("lib.partition")

local features = {}

---@param name string
---@return boolean
function features.has(name)
  return (" " .. (partition.features or "") .. " "):find(" " .. name .. " ", 1, true) ~= nil
end

--- Fails unless the partition has a feature. The client then raises the queue and calls again, so this has to come
--- before a script's first write.
---@param name string
function features.need(name)
  if not features.has(name) then
    error("JOBQ_FEATURE " .. name, 0)
  end
end

--- Stores the assumed schema with more features. None is ever taken away, and with any the format is 2.
---@param names string
function features.store(names)
  local meta, all, seen = partition.keys.meta, {}, {}
  for name in ((redis.call("HGET", meta, "features") or "") .. " " .. names):gmatch("%S+") do
    all[#all + 1], seen[name] = not seen[name] and name or nil, true
  end
  if all[1] then
    redis.call("HSET", meta, "shape", "2" .. ARGV[1]:sub(2), "features", table.concat(all, " "))
  else
    redis.call("HSET", meta, "shape", ARGV[1])
  end
end

return features
