-- The features of format 2 that this partition has; lua/jobq/protocol/features.lua lists them.
local partition = require("lib.partition")

local features = {}

---@param name string
---@return boolean
function features.has(name)
  return (" " .. (partition.features or "") .. " "):find(" " .. name .. " ", 1, true) ~= nil
end

--- Adds a feature at its first use. Clients look for `groups` on the first partition, so the others refuse to add it.
---@param name string
function features.need(name)
  if features.has(name) then
    return
  elseif name == "groups" and KEYS[1]:find("#", 1, true) then
    error("JOBQ_SHAPE groups", 0)
  end
  features.store(name)
  if name == "groups" then -- The modules that have loaded chose their keys without it, so the client has to call again.
    error("JOBQ_SHAPE", 0)
  end
  partition.use_features(redis.call("HGET", partition.keys.meta, "features"))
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
