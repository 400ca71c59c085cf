-- ARGV: schema. Returns {waiting, delayed, running, dead, the oldest waiting job's age, live workers, the fields of
-- `meta`, the fields of `timings`, groups, blocked}. Nothing here takes longer on a longer queue.
local clock = require("lib.clock")
local partition = require("lib.partition")
local running = require("lib.running")
local script = require("lib.script")
local waiting = require("lib.waiting")
local keys = partition.keys

script.open()
require("lib.key_types")()
require("lib.dead").prune()
local due, delayed = waiting.count()
return {
  due,
  delayed,
  running.count(),
  redis.call("ZCARD", keys.dead),
  waiting.oldest_age(),
  partition.read("ZCOUNT", keys.leases, clock.stamp, "+inf"),
  redis.call("HGETALL", keys.meta),
  partition.read("HGETALL", keys.timings),
  partition.group_keys and redis.call("ZCARD", partition.group_keys.sizes) or 0,
  partition.workflow_keys and redis.call("ZCARD", partition.workflow_keys.blocked) or 0,
}
