-- Stores a schedule. Its next tick stays as it is unless the timing has changed.
--
-- ARGV: shape, timing (see lib/cron.lua), the timing as it was given, the schedule's key, the job's header,
-- and its fields and values. Returns 1, or 0 if there are too many schedules.
local q = require("lib.queue")
local keys = q.keys

local MAX_SCHEDULES = 1000

q.open(true)
local timing, name = ARGV[2], ARGV[4]
local key, scheduled = keys.schedule .. name, q.read("ZSCORE", keys.ticks, name)
if not scheduled and redis.call("ZCARD", keys.ticks) >= MAX_SCHEDULES then
  return 0
end
local unchanged = scheduled and redis.pcall("HGET", key, "jobq:timing") == timing
redis.call("UNLINK", key)
redis.call("HSET", key, "jobq:timing", timing, "jobq:given", ARGV[3], "jobq:job", ARGV[5])
for i = 6, #ARGV, 2 do
  redis.call("HSET", key, ARGV[i], ARGV[i + 1])
end
local tick = not unchanged and require("lib.cron").next_tick(timing, q.now)
if tick then
  redis.call("ZADD", keys.ticks, q.digits(tick), name)
  q.due_at(tick)
  q.close()
end
return 1
