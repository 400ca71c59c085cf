-- The offsets of the time zones that schedules use. Redis reads no files, so clients store them and workers renew them.
local clock = require("lib.clock")
local cron = require("lib.cron")
local partition = require("lib.partition")
local keys = partition.keys

local zones = {}

local RENEW_AFTER, ASK_AGAIN_AFTER, MAX_ASKED = 86400e6, 600e6, 5

--- Returns a timing's next tick. If the offsets of its zone were deleted, it ticks as in UTC until they are renewed.
---@param timing string
---@return number? microseconds
function zones.next_tick(timing)
  local zone = cron.zone(timing)
  local offsets = zone and redis.pcall("HGET", keys.offsets, zone)
  if zone and type(offsets) ~= "string" then
    redis.pcall("ZADD", keys.zones, "0", zone)
    offsets = nil
  end
  return cron.next_tick(timing, clock.now, offsets)
end

--- Returns the timings of the schedules in a zone, by their keys.
---@param zone string
---@return table<string, string>
function zones.schedules(zone)
  local found = {}
  for _, name in ipairs(redis.call("ZRANGE", keys.ticks, "0", "-1")) do
    local timing = redis.pcall("HGET", keys.schedule .. name, "jobq:timing")
    found[name] = type(timing) == "string" and cron.zone(timing) == zone and timing or nil
  end
  return found
end

--- Stores a zone's offsets, and moves the ticks that they change. A tick that is due stays, or it would be lost.
---@param zone string
---@param offsets string
function zones.store(zone, offsets)
  partition.read("ZCARD", keys.zones)
  local is_same = partition.read("HGET", keys.offsets, zone) == offsets
  redis.call("HSET", keys.offsets, zone, offsets)
  redis.call("ZADD", keys.zones, clock.digits(clock.now + RENEW_AFTER), zone)
  for name, timing in pairs(is_same and {} or zones.schedules(zone)) do
    local tick = redis.call("ZSCORE", keys.ticks, name) + 0 > clock.now and zones.next_tick(timing)
    if tick then
      redis.call("ZADD", keys.ticks, clock.digits(tick), name)
      require("lib.wakeup").due_at(tick)
    end
  end
end

--- Returns the zones that the calling worker has to renew. If it does not, another is asked later.
---@return string[]?
function zones.take_due()
  local due = redis.pcall("ZRANGEBYSCORE", keys.zones, "-inf", clock.stamp, "LIMIT", "0", MAX_ASKED)
  for _, zone in ipairs(due) do
    redis.call("ZADD", keys.zones, clock.digits(clock.now + ASK_AGAIN_AFTER), zone)
  end
  return due[1] and due
end

return zones
