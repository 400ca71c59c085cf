-- What a queue has of the things that clients register, whatever schema the client assumes.
--
-- ARGV: schema. Returns {when it was first seen or nil if it does not exist, its shape, settings, schedules' keys}.
local partition = require("lib.partition")
local keys = partition.keys

local shape, settings, born = unpack(partition.read("HMGET", keys.meta, "shape", "settings", "born"))
if shape and not born then
  born = require("lib.clock").stamp
  partition.ignore_memory_limit()
  redis.call("HSET", keys.meta, "born", born)
end
return { shape and born, shape or "", settings or "", partition.read("ZRANGE", keys.ticks, "0", "-1") }
