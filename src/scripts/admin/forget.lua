-- ARGV: schema, id. Removes the id's marker.
local partition = require("lib.partition")
local script = require("lib.script")

script.open()
return redis.call("DEL", partition.keys.marker .. ARGV[2])
