-- Older releases timed a schedule by the wall clock unless its hour field started with *.
local schedules = {}

---@param call jobq.script.Call
function schedules.retime(call)
  for _, name in ipairs(redis.pcall("ZRANGE", call.keys.ticks, "0", "-1")) do
    local key = call.keys.schedule .. name
    local timing, given = unpack(redis.pcall("HMGET", key, "jobq:timing", "jobq:given"))
    if timing and given and given:find("^%s*%*") and timing:find(" wall ", 1, true) then
      redis.call("HSET", key, "jobq:timing", (timing:gsub(" wall ", " elapsed ")))
    end
  end
end

return schedules
