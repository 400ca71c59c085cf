-- The steps of q:destroy on one partition; lua/jobq/storage/destroy.lua has their order. ARGV: schema, then one of:
--
--   check               returns 0 if a job is running, and else 1
--   stop, milliseconds  the same; then it pauses the partition, and refuses enqueues for that long
--   clear               removes what could make or move a job by the clock
--   drain               for the plain layout: removes listed ids with their details, and returns how many
--   sweep, keys...      for the plain layout: removes those of the details that are this queue's
--   remove              removes the keys that have a fixed name, which a worker may have written again, and `meta`
local clock = require("lib.clock")
local partition = require("lib.partition")
local keys = partition.keys

local STEP = "500"
local operation = ARGV[2]

require("lib.script").open()
partition.ignore_memory_limit()
if operation == "check" or operation == "stop" then
  -- The jobs of a worker whose lease has ended do not count, since there may be no other worker to recover them.
  if partition.read("HLEN", keys.running) > 0 and partition.read("ZCOUNT", keys.leases, clock.stamp, "+inf") > 0 then
    return 0
  elseif operation == "stop" then
    local settings = (redis.call("HGET", keys.meta, "settings") or ""):gsub(" ?frozen=%d+", ""):gsub(" ?paused=1", "")
    local frozen = clock.digits(clock.now / 1000 + ARGV[3])
    redis.call("HSET", keys.meta, "settings", settings .. " paused=1 frozen=" .. frozen)
  end
elseif operation == "clear" then
  redis.call("UNLINK", keys.ticks, keys.delayed, keys.expiring, keys.aside, keys.running, keys.leases, keys.doomed)
  redis.call("UNLINK", partition.group_keys and partition.group_keys.timers or keys.absent)
elseif operation == "drain" then
  local ids = redis.call("LPOP", keys.queue, STEP) or {}
  for _, id in ipairs(ids) do
    local job = require("lib.jobs").read(id, keys.details .. id)
    redis.call("UNLINK", job and not (job.elsewhere or job.broken) and job.key or keys.absent)
  end
  return #ids
elseif operation == "sweep" then
  for i = 3, #ARGV do
    redis.call("UNLINK", redis.pcall("HGET", ARGV[i], "jobq:queue") == partition.name and ARGV[i] or keys.absent)
  end
elseif operation == "remove" then
  redis.call("UNLINK", unpack(require("jobq.protocol.keys").fixed(keys)))
  for _, key in pairs(partition.group_keys or {}) do
    redis.call("UNLINK", key)
  end
  for _, key in pairs(partition.workflow_keys or {}) do
    redis.call("UNLINK", key)
  end
end
return 1
