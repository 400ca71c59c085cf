-- The offsets of the time zones that schedules use. Redis reads no files, so clients store them and workers renew them.
local commands = require("store.commands")
local cron = require("features.schedules.cron")
local numbers = require("store.numbers")
local wakeup = require("store.wakeup")

local zones = {}

local RENEW_AFTER, ASK_AGAIN_AFTER, MAX_ASKED = 86400e6, 600e6, 5

--- Returns a timing's next tick. If the offsets of its zone were deleted, it ticks as in UTC until they are renewed.
---@param call jobq.script.Call
---@param timing string
---@return number? microseconds
function zones.next_tick(call, timing)
  local zone = cron.zone(timing)
  local offsets = zone and redis.pcall("HGET", call.keys.offsets, zone)
  if zone and type(offsets) ~= "string" then
    redis.pcall("ZADD", call.keys.zones, "0", zone)
    offsets = nil
  end
  return cron.next_tick(timing, call.now, offsets)
end

--- Gives a schedule its next tick, if it has one.
---@param call jobq.script.Call
---@param name string
---@param timing string
function zones.set_tick(call, name, timing)
  local tick = zones.next_tick(call, timing)
  if tick then
    redis.call("ZADD", call.keys.ticks, numbers.digits(tick), name)
    wakeup.due_at(call, tick)
  end
end

--- Returns the timings of the schedules in a zone, by their keys.
---@param call jobq.script.Call
---@param zone string
---@return table<string, string>
function zones.schedules(call, zone)
  local found = {}
  for _, name in ipairs(redis.call("ZRANGE", call.keys.ticks, "0", "-1")) do
    local timing = redis.pcall("HGET", call.keys.schedule .. name, "jobq:timing")
    if type(timing) == "string" and cron.zone(timing) == zone then
      found[name] = timing
    end
  end
  return found
end

--- Stores a zone's offsets, and moves the ticks that they change. A tick that is due stays, or it would be lost.
---@param call jobq.script.Call
---@param zone string
---@param offsets string
function zones.store(call, zone, offsets)
  local keys = call.keys
  commands.checked("ZCARD", keys.zones)
  local is_same = commands.checked("HGET", keys.offsets, zone) == offsets
  redis.call("HSET", keys.offsets, zone, offsets)
  redis.call("ZADD", keys.zones, numbers.digits(call.now + RENEW_AFTER), zone)
  for name, timing in pairs(is_same and {} or zones.schedules(call, zone)) do
    local is_held = redis.call("HEXISTS", keys.schedule .. name, "jobq:held") == 1
    if redis.call("ZSCORE", keys.ticks, name) + 0 > call.now and not is_held then
      zones.set_tick(call, name, timing)
    end
  end
end

--- Returns the zones that the calling worker has to renew. If it does not, another is asked later.
---@param call jobq.script.Call
---@return string[]?
function zones.take_due(call)
  local due = redis.pcall("ZRANGEBYSCORE", call.keys.zones, "-inf", call.stamp, "LIMIT", "0", MAX_ASKED)
  for _, zone in ipairs(due) do
    redis.call("ZADD", call.keys.zones, numbers.digits(call.now + ASK_AGAIN_AFTER), zone)
  end
  return due[1] and due
end

return zones
