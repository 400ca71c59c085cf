-- ARGV: schema, id. Returns the record of the id's newest copy, or nil.
local records = require("lib.records")
local script = require("lib.script")

script.open()
require("lib.dead").prune()
local job, state = records.newest(ARGV[2])
return job and state and records.of(job, state) or false
