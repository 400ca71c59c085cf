-- ARGV: schema. Returns {Redis's time, the earliest tick of a schedule or nil}.
local clock = require("lib.clock")
local partition = require("lib.partition")

partition.open()
return { clock.now, tonumber(partition.read("ZRANGE", partition.keys.ticks, "0", "0", "WITHSCORES")[2]) }
