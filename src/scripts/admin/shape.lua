-- Reads and writes what a partition is, whatever the client assumes. ARGV: schema, then one of:
--
--   read                  returns {the stored shape or nil, settings, 1 while it is frozen, features}
--   create, force?        stores the shape if there is none; with force "1", also on a full Redis
--   copy, settings, names stores the shape, the settings and the names of features
--   retire                removes a partition that the queue no longer has
--   freeze, milliseconds  for the first partition: returns 0 if there are jobs; else refuses enqueues for that long
--   seal                  for the others: returns 0 if there are jobs; else drops the shape, so that a client has to
--                         ask the first partition before it can use this one again
local clock = require("lib.clock")
local partition = require("lib.partition")
local script = require("lib.script")
local waiting = require("lib.waiting")
local keys = partition.keys

local operation = ARGV[2]
if operation == "read" then
  local meta = partition.read("HMGET", keys.meta, "shape", "settings", "features")
  local frozen = (require("jobq.storage.parse_settings")(meta[2] or "").frozen or 0) * 1000 > clock.now
  return { meta[1], (meta[2] or ""):gsub(" ?frozen=%d+", ""), frozen and 1 or 0, meta[3] or "" }
end
if operation ~= "create" or ARGV[3] == "1" then
  partition.ignore_memory_limit()
end
if operation == "create" then
  return redis.call("HSETNX", keys.meta, "shape", ARGV[1])
elseif operation == "copy" then
  require("lib.features").store(ARGV[4])
  return redis.call("HSET", keys.meta, "settings", ARGV[3])
elseif operation == "retire" then
  return redis.call("DEL", keys.meta, keys.wake, keys.leases, keys.doomed, keys.timings)
end

partition.unindexed = redis.call("HGET", keys.meta, "unindexed")
script.index_old_claims()
require("lib.key_types")()
local due, delayed = waiting.count()
if due + delayed + redis.call("EXISTS", keys.running, keys.dead) > 0 then
  return 0
elseif operation == "seal" then
  redis.call("HDEL", keys.meta, "shape")
  return 1
end
local settings = (redis.call("HGET", keys.meta, "settings") or ""):gsub(" ?frozen=%d+", "")
redis.call("HSET", keys.meta, "settings", settings .. " frozen=" .. clock.digits(clock.now / 1000 + ARGV[3]))
return 1
