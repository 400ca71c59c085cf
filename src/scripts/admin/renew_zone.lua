-- Stores a zone's offsets again, or forgets a zone that no schedule uses any more.
--
-- ARGV: schema, the zone, its offsets or "" if the caller could not read them. Returns 1 if the zone is in use, or 0.
local partition = require("lib.partition")
local script = require("lib.script")
local zones = require("lib.zones")

script.open({ must_exist = true })
partition.ignore_memory_limit()
if not next(zones.schedules(ARGV[2])) then
  redis.call("HDEL", partition.keys.offsets, ARGV[2])
  redis.call("ZREM", partition.keys.zones, ARGV[2])
  return 0
elseif ARGV[3] ~= "" then
  zones.store(ARGV[2], ARGV[3])
  script.close()
end
return 1
