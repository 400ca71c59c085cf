-- Takes a sample first if one is due, since a queue with no worker has no upkeep.
--
-- ARGV: schema, the span's name. Returns {Redis's time, the fields of that span's hash}.
local clock = require("lib.clock")
local partition = require("lib.partition")

require("lib.script").open()
require("lib.history").sample()
return { clock.now, partition.read("HGETALL", partition.keys.history .. ARGV[2]) }
