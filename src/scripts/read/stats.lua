-- ARGV: schema. Returns {waiting, delayed, running, dead, the oldest waiting job's age, live workers, the fields of
-- `meta`, the fields of `timings`}. Nothing here takes longer on a longer queue.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local ready = require("lib.ready")
local running = require("lib.running")
local script = require("lib.script")
local waiting = require("lib.waiting")
local keys = partition.keys

script.open()
require("lib.key_types")()
require("lib.dead").prune()
local oldest = clock.now
for _, id in ipairs(ready.oldest()) do
  local job = jobs.live(id)
  oldest = math.min(oldest, job and (job.run_at or tonumber(job.stamp)) or oldest)
end
for _, key in ipairs({ keys.delayed, keys.followups }) do
  oldest = math.min(oldest, tonumber(redis.call("ZRANGE", key, "0", "0", "WITHSCORES")[2]) or oldest)
end

local due, delayed = waiting.count()
return {
  due,
  delayed,
  running.count(),
  redis.call("ZCARD", keys.dead),
  clock.now - oldest,
  partition.read("ZCOUNT", keys.leases, clock.stamp, "+inf"),
  redis.call("HGETALL", keys.meta),
  partition.read("HGETALL", keys.timings),
}
