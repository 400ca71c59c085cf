-- Reads and writes what a partition is, whatever the client assumes. ARGV: schema, then one of:
--
--   read                  returns {the stored shape or nil, settings, 1 while it is frozen, features}
--   create, force?        stores the shape if there is none; with force "1", also on a full Redis
--   copy, settings, names stores the shape, the settings and the names of features
--   retire                removes a partition that the queue no longer has
--   freeze, milliseconds  for the first partition: returns 0 if there are jobs; else refuses enqueues for that long
--   seal                  for the others: returns 0 if there are jobs; else drops the shape, so that a client has to
--                         ask the first partition before it can use this one again
--
-- The last two return 2 if there is something of a group's.
local clock = require("lib.clock")
local partition = require("lib.partition")
local script = require("lib.script")
local waiting = require("lib.waiting")
local keys = partition.keys

--- A group's override, pause or schedule would be on the wrong partition after a change.
---@return boolean
local function is_bound_to_groups()
  for _, name in ipairs(redis.call("ZRANGE", keys.ticks, "0", "-1")) do
    if redis.pcall("HEXISTS", keys.schedule .. name, "jobq:group") == 1 then
      return true
    end
  end
  return redis.call("EXISTS", partition.group_keys.sizes) == 1
end

local operation = ARGV[2]
if operation == "read" then
  local meta = partition.read("HMGET", keys.meta, "shape", "settings", "features")
  local frozen = (require("jobq.protocol.parse_settings")(meta[2] or "").frozen or 0) * 1000 > clock.now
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
partition.use_features(redis.call("HGET", keys.meta, "features") or "")
script.index_old_claims()
require("lib.key_types")()
local due, delayed = waiting.count()
local of_workflows = require("jobq.protocol.workflow_keys")(keys.meta)
if due + delayed + redis.call("EXISTS", keys.running, keys.dead, of_workflows.blocked, of_workflows.outbox) > 0 then
  return 0
elseif partition.group_keys and is_bound_to_groups() then
  return 2
elseif operation == "seal" then
  redis.call("HDEL", keys.meta, "shape")
  return 1
end
local settings = (redis.call("HGET", keys.meta, "settings") or ""):gsub(" ?frozen=%d+", "")
redis.call("HSET", keys.meta, "settings", settings .. " frozen=" .. clock.digits(clock.now / 1000 + ARGV[3]))
return 1
