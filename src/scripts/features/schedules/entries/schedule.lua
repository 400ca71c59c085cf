-- Stores a schedule. Its next tick stays as it is unless the timing has changed.
-- Returns 1, 0 if there are too many schedules, or "partitioned" if its group could belong to another partition.
local commands = require("store.commands")
local cron = require("features.schedules.cron")
local header = require("store.header")
local ticks = require("features.schedules.ticks")
local zones = require("features.schedules.zones")

local MAX_SCHEDULES = 1000

---@param call jobq.script.Call
---@param timing string see features/schedules/cron.lua
---@param given string the timing as the caller wrote it
---@param offsets string those of its zone, or ""
---@param packed string a MessagePack array of the schedule's key, the job's header, and its fields and values
---@param owner? string "app" for one that workers declare
local function run(call, timing, given, offsets, packed, owner)
  local keys, words, zone = call.keys, cmsgpack.unpack(packed), cron.zone(timing)
  local name, options = words[1], header.parse(words[2])
  if options.grouped and call.partition.count > 1 then
    return "partitioned"
  end
  local key, is_scheduled = keys.schedule .. name, commands.checked("ZSCORE", keys.ticks, name)
  if not is_scheduled and redis.call("ZCARD", keys.ticks) >= MAX_SCHEDULES then
    return 0
  end
  call:need_features_of(options)
  ticks.release(call, name)
  local before = is_scheduled and redis.pcall("HMGET", key, "jobq:timing", "jobq:previous") or {}
  redis.call("UNLINK", key)
  redis.call("HSET", key, "jobq:timing", timing, "jobq:given", given, "jobq:job", words[2])
  if before[2] then
    redis.call("HSET", key, "jobq:previous", before[2])
  end
  if owner == "app" then
    redis.call("HSET", key, "jobq:declared", "1")
  end
  for i = 3, #words, 2 do
    redis.call("HSET", key, words[i], words[i + 1])
  end
  if zone then
    call:need_feature("zones")
    zones.store(call, zone, offsets)
  end
  if before[1] ~= timing then
    zones.set_tick(call, name, timing)
  end
  return 1
end

return { mode = "change", opens = "existing", run = run }
