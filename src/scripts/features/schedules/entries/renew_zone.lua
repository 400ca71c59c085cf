-- Stores a zone's offsets again, or forgets a zone that no schedule uses any more. Returns 1 if it is in use, or 0.
local zones = require("features.schedules.zones")

---@param call jobq.script.Call
---@param zone string
---@param offsets string "" if the caller could not read them
local function run(call, zone, offsets)
  if not next(zones.schedules(call, zone)) then
    redis.call("HDEL", call.keys.offsets, zone)
    redis.call("ZREM", call.keys.zones, zone)
    return 0
  elseif offsets ~= "" then
    zones.store(call, zone, offsets)
  end
  return 1
end

return { mode = "change", opens = "existing", run = run }
