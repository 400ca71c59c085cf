-- Stores a schedule. Its next tick stays as it is unless the timing has changed.
--
-- ARGV: schema, timing (see lib/cron.lua), the timing as it was given, the offsets of its zone or "", and a MessagePack
-- array of the schedule's key, the job's header, and its fields and values.
-- Returns 1, 0 if there are too many schedules, or "partitioned" if its group could belong to another partition.
local clock = require("lib.clock")
local partition = require("lib.partition")
local script = require("lib.script")
local wakeup = require("lib.wakeup")
local zones = require("lib.zones")
local keys = partition.keys

local MAX_SCHEDULES = 1000

script.open({ must_exist = true })
local timing, words = ARGV[2], cmsgpack.unpack(ARGV[5])
local name, zone = words[1], require("lib.cron").zone(timing)
local options = require("lib.header").parse(words[2])
if options.grouped and ARGV[1]:sub(-2) ~= " 1" then
  return "partitioned"
end
partition.ignore_memory_limit()
require("lib.enqueue_job").need_features(options)
if zone then
  require("lib.features").need("zones")
end
local key, scheduled = keys.schedule .. name, partition.read("ZSCORE", keys.ticks, name)
if not scheduled and redis.call("ZCARD", keys.ticks) >= MAX_SCHEDULES then
  return 0
end
local unchanged = scheduled and redis.pcall("HGET", key, "jobq:timing") == timing
local previous = scheduled and redis.pcall("HGET", key, "jobq:previous")
redis.call("UNLINK", key)
redis.call("HSET", key, "jobq:timing", timing, "jobq:given", ARGV[3], "jobq:job", words[2])
if type(previous) == "string" then
  redis.call("HSET", key, "jobq:previous", previous)
end
for i = 3, #words, 2 do
  redis.call("HSET", key, words[i], words[i + 1])
end
if zone then
  zones.store(zone, ARGV[4])
end
local tick = not unchanged and zones.next_tick(timing)
if tick then
  redis.call("ZADD", keys.ticks, clock.digits(tick), name)
  wakeup.due_at(tick)
end
script.close()
return 1
