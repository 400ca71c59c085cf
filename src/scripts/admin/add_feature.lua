-- Adds a feature to a partition. ARGV: schema, the feature's name. Returns 1.
local partition = require("lib.partition")
local script = require("lib.script")

script.open({ must_exist = true })
assert(not require("jobq.protocol.features").find_unknown(ARGV[2]), "unknown feature")
partition.ignore_memory_limit()
require("lib.features").store(ARGV[2])
return 1
