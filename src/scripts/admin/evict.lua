-- ARGV: schema, worker. Ends the lease of a worker whose process is known to have ended, without waiting for that
-- lease to run out. Returns the number of jobs recovered.
local partition = require("lib.partition")
local recovery = require("lib.recovery")
local script = require("lib.script")

script.open({ must_exist = true })
require("lib.key_types")()
partition.ignore_memory_limit()
recovery.remove_workers({ ARGV[2] })
script.close()
return recovery.recovered
